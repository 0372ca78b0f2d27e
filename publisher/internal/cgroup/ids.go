package cgroup

import (
	"github.com/usagebus/usagebus/publisher/internal/identity"
	"github.com/usagebus/usagebus/publisher/internal/snapshot"
)

// idHolder is the series that has an id.
type idHolder struct {
	sample *snapshot.Sample
	path   string // of its cgroup; "" for a process tree
}

// claimID makes a series' id unique on the node. Of two that want the same id, the later
// gets another, unless a user named the earlier: a user cannot displace what is not theirs.
func (c *Collector) claimID(sample *snapshot.Sample, path string) {
	claimant := idHolder{sample, path}
	for {
		id := claimant.sample.ID
		holder, isTaken := c.ids[id]
		// A cgroup's next incarnation takes over the id in the tick with the last one's exit.
		if !isTaken || holder.path != "" && holder.path == claimant.path {
			c.ids[id] = claimant
			return
		}
		if holder.sample.NamedBy != "" && claimant.sample.NamedBy == "" {
			c.ids[id] = claimant
			claimant = holder
		}
		claimant.sample.ID = identity.HashedID(id, claimant.sample.Cgroup)
	}
}

func (c *Collector) releaseID(sample *snapshot.Sample) {
	if c.ids[sample.ID].sample == sample {
		delete(c.ids, sample.ID)
	}
}

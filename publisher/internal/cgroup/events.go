package cgroup

import (
	"cmp"

	"github.com/usagebus/usagebus/publisher/internal/snapshot"
	"github.com/usagebus/usagebus/schema"
)

// maxKillEvents bounds one workload's oom events in a tick. Its counter has the rest.
const maxKillEvents = 100

// publish adds a workload's events, and its sample unless it has ended.
func (c *Collector) publish(w *workload, s *snapshot.Snapshot) {
	if !w.published && w.newborn {
		s.AddEvent(schema.EventStart, w.sample.StartUptimeUS, &w.sample)
		w.killsKnown = true
	}
	w.published = true

	if kills, known := w.sample.Values.Get(schema.OOMKills); known {
		if w.killsKnown && kills > w.kills {
			c.kills.explained += kills - w.kills
			addKills(s, kills-w.kills, cmp.Or(w.emptiedUS, w.endedUS, s.UptimeUS), &w.sample)
		}
		w.kills, w.killsKnown = kills, true
	}

	if w.state == alive {
		s.Containers = append(s.Containers, &w.sample)
		return
	}
	s.AddEvent(schema.EventExit, cmp.Or(w.emptiedUS, w.endedUS), &w.sample).Final = w.emptiedUS != 0
	c.releaseID(&w.sample)
}

func addKills(s *snapshot.Snapshot, count float64, atUS int64, of *snapshot.Sample) {
	for range int(min(count, maxKillEvents)) {
		s.AddEvent(schema.EventOOM, atUS, of)
	}
}

// killCount holds the node's OOM kills against those of its workloads.
type killCount struct {
	node      float64
	nodeKnown bool
	explained float64 // in this tick
	// ahead were seen in a cgroup just after the node's count was read.
	ahead float64
}

// addUnexplained adds an event with no container for each kill that no workload accounts for.
func (k *killCount) addUnexplained(s *snapshot.Snapshot) {
	node, known := s.Node.Values.Get(schema.OOMKills)
	if !known {
		return
	}
	unexplained := -k.explained
	if k.nodeKnown {
		unexplained += max(0, node-k.node-k.ahead)
	}
	if unexplained > 0 {
		addKills(s, unexplained, s.UptimeUS, new(snapshot.Sample))
	}
	*k = killCount{node: node, nodeKnown: true, ahead: max(0, -unexplained)}
}

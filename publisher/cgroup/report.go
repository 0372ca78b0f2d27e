package cgroup

import (
	"strings"

	"github.com/usagebus/usagebus/publisher/snapshot"
	"github.com/usagebus/usagebus/schema"
)

// report adds the tick's samples and events to the snapshot. What is inside a
// workload is settled before the workload is.
func (c *Collector) report(s *snapshot.Snapshot) {
	onlineCPUs := s.Node.Values.OrZero(schema.CPUCount)
	c.forEachHost(s, func(host *workload, guest snapshot.Guest) {
		c.takeOut(host, guest.Sample, guest.Ended, s)
		host.reader.again |= ran | cpuSplit | memoryInUse
	})
	for _, inner := range c.inners {
		c.settle(inner, s, onlineCPUs)
		c.takeOut(inner.outer, &inner.sample, inner.state == ended, s)
	}
	for _, w := range c.workloads {
		if w.outer == nil && w.isReported() {
			c.settle(w, s, onlineCPUs)
		}
	}

	c.forEachHost(s, func(host *workload, guest snapshot.Guest) {
		if !guest.Ended {
			subtractGauges(&host.sample.Values, &guest.Sample.Values)
		}
	})
	for _, inner := range c.inners {
		if inner.state == alive {
			subtractGauges(&inner.outer.sample.Values, &inner.sample.Values)
		}
	}

	for _, w := range c.workloads {
		if w.isReported() {
			c.publish(w, s)
		}
	}
	c.kills.addUnexplained(s)
}

// isReported is true while a workload lives, and in the tick with its exit.
func (w *workload) isReported() bool { return w.state == alive || w.endedUS != 0 }

// forEachHost visits each guest with each workload whose counters include it.
func (c *Collector) forEachHost(s *snapshot.Snapshot, visit func(*workload, snapshot.Guest)) {
	for _, guest := range s.Guests {
		// A hierarchy that accounts for nothing has the process higher up than the others do.
		deepest := c.top
		for _, path := range guest.Cgroups {
			if g := c.top.descend(path); g.depth > deepest.depth {
				deepest = g
			}
		}
		for g := deepest; g != nil; g = g.parent {
			if g.workload != nil && g.workload.state == alive {
				visit(g.workload, guest)
			}
		}
	}
}

// descend follows a path as far as it is known.
func (g *group) descend(path string) *group {
	for name := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		child := g.children[name]
		if child == nil {
			break
		}
		g = child
	}
	return g
}

func (c *Collector) takeOut(outer *workload, inner *snapshot.Sample, hasEnded bool, s *snapshot.Snapshot) {
	hasMoved := outer.books.takeOut(inner, s.UptimeUS, c.tickUS)
	c.ledger.Dirty = c.ledger.Dirty || hasMoved || hasEnded
}

// settle brings a workload's sample up to date.
func (c *Collector) settle(w *workload, s *snapshot.Snapshot, onlineCPUs float64) {
	values := &w.sample.Values
	if !w.published {
		c.name(w)
	} else if w.state == alive && w.reader.due == 0 && w.emptiedUS == 0 && w.books.Adjustments == nil {
		w.deriveLimits(values, onlineCPUs)
		return
	}
	w.derive(values, onlineCPUs)
	w.books.settle(values, s.UptimeUS)
}

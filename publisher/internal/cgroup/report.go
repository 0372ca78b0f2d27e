package cgroup

import (
	"github.com/usagebus/usagebus/publisher/internal/snapshot"
	"github.com/usagebus/usagebus/schema"
)

// report adds the tick's samples and events to the snapshot. What is inside a
// workload is settled before the workload is.
func (c *Collector) report(s *snapshot.Snapshot) {
	onlineCPUs := s.Node.Values.OrZero(schema.CPUCount)
	// Ids come first, since a new series can take one from a user's.
	for _, w := range c.workloads {
		if !w.published && w.isReported() {
			c.assignID(w)
		}
	}
	guestsInInners, otherGuests := c.findHosts(s)

	c.takeOutGuests(guestsInInners, s)
	for _, inner := range c.inners {
		c.settle(inner, s, onlineCPUs)
		if inner.sample.NamedBy != "" {
			c.checkBirth(inner)
		}
		c.takeOut(inner.outer, &inner.sample, inner.state == ended, s)
	}
	c.takeOutGuests(otherGuests, s)
	for _, w := range c.workloads {
		if w.outer == nil && w.isReported() {
			c.settle(w, s, onlineCPUs)
		}
	}

	c.grants.Reset()
	c.subtractGuests(guestsInInners, s)
	for _, inner := range c.inners {
		if inner.sample.NamedBy != "" {
			c.boundContainer(inner, s)
		}
		if inner.state == alive {
			subtractGauges(&inner.outer.sample.Values, &inner.sample.Values)
		}
	}
	c.subtractGuests(otherGuests, s)
	c.finishGuests(s)

	for _, w := range c.workloads {
		if w.isReported() {
			c.publish(w, s)
		}
	}
	c.kills.addUnexplained(s)
}

// isReported is true while a workload lives, and in the tick with its exit.
func (w *workload) isReported() bool { return w.state == alive || w.endedUS != 0 }

func (c *Collector) takeOut(outer *workload, inner *snapshot.Sample, hasEnded bool, s *snapshot.Snapshot) {
	hasMoved := outer.books.takeOut(inner, s.UptimeUS, c.tickUS)
	c.ledger.Dirty = c.ledger.Dirty || hasMoved || hasEnded
}

// settle brings a workload's sample up to date.
func (c *Collector) settle(w *workload, s *snapshot.Snapshot, onlineCPUs float64) {
	values := &w.sample.Values
	// The values of a user's container are changed after they are derived, so cannot be used again.
	isAsRead := w.books.Adjustments == nil && w.sample.NamedBy == ""
	if w.published && isAsRead && w.state == alive && w.reader.due == 0 && w.emptiedUS == 0 {
		w.deriveLimits(values, onlineCPUs)
		return
	}
	w.derive(values, onlineCPUs)
	w.books.settle(values, s.UptimeUS)
}

package cgroup

import (
	"github.com/usagebus/usagebus/publisher/snapshot"
	"github.com/usagebus/usagebus/schema"
)

// report adds the tick's samples to the snapshot.
func (c *Collector) report(s *snapshot.Snapshot) {
	onlineCPUs := s.Node.Values.OrZero(schema.CPUCount)
	for _, inner := range c.inners {
		c.prepare(inner, s, onlineCPUs)
	}
	for _, w := range c.workloads {
		if w.outer == nil && (w.state == alive || w.endedUS != 0) {
			c.prepare(w, s, onlineCPUs)
		}
	}
	for _, inner := range c.inners {
		if inner.state == alive {
			subtractGauges(&inner.outer.sample.Values, &inner.sample.Values)
		}
	}
	for _, w := range c.workloads {
		switch {
		case w.state == alive:
			s.Containers = append(s.Containers, &w.sample)
		case w.endedUS != 0 && c.ids[w.sample.ID] == w:
			delete(c.ids, w.sample.ID)
		}
	}
}

// prepare brings a workload's sample up to date, and takes it out of its outer's books.
func (c *Collector) prepare(w *workload, s *snapshot.Snapshot, onlineCPUs float64) {
	values := &w.sample.Values
	if !w.published {
		c.name(w)
	}
	if w.published && w.state == alive && w.reader.due == 0 && w.emptiedUS == 0 && w.books.Adjustments == nil {
		w.deriveLimits(values, onlineCPUs)
	} else {
		w.derive(values, onlineCPUs)
		w.books.settle(values, s.UptimeUS)
	}
	w.published = true

	if outer := w.outer; outer != nil {
		previousUS := int64(0)
		if outer.published {
			previousUS = c.tickUS
		}
		outer.books.takeOut(&w.sample, s.UptimeUS, previousUS)
		c.ledger.dirty = c.ledger.dirty || w.state == ended
	}
}

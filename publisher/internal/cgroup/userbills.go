package cgroup

import (
	"cmp"

	"github.com/usagebus/usagebus/publisher/internal/snapshot"
	"github.com/usagebus/usagebus/publisher/internal/userbill"
	"github.com/usagebus/usagebus/schema"
)

// skewUS is by how much the CPU time of inners may be ahead of their outer's,
// since they are not read at the same moment. The outer makes up for it later.
const skewUS = 100_000

// unclaimedCPU returns the CPU time that a workload has used, and that neither it nor
// an inner has published yet, plus skewUS. It reports false if there is no counter.
func (w *workload) unclaimedCPU() (float64, bool) {
	field := schema.CPUUsageUS
	usedUS, known := w.reader.values.Get(field)
	adjusted := w.books.adjust()
	claimedUS := w.books.offset(field) + adjusted.Highest.OrZero(field)
	for _, entry := range adjusted.Inners {
		claimedUS += entry.Counters.OrZero(field)
	}
	return max(0, usedUS-claimedUS+skewUS), known
}

// capCPU keeps a user's tree from being charged more than its host used. A user can have
// the same time counted in many trees, or move a tree's processes to another cgroup.
func (c *Collector) capCPU(tree *snapshot.Sample, host *workload) {
	takenUS := 0.0
	if entry := host.books.adjust().Inners[tree.ID]; entry != nil && entry.Incarnation == tree.Incarnation {
		takenUS = entry.Counters.OrZero(schema.CPUUsageUS)
	} else if !userbill.IsNewborn(&tree.Workload, c.tickUS) {
		return // its first reading is a baseline, which no one is charged
	}
	if unclaimedUS, known := host.unclaimedCPU(); known {
		tree.Values.Set(schema.CPUUsageUS, min(tree.Values.OrZero(schema.CPUUsageUS), takenUS+unclaimedUS))
	}
}

// checkBirth takes a user's new container for an old one if it has used more than its slice
// has left to give. It was then renamed, or passed over at a limit, and is paid for so far.
func (c *Collector) checkBirth(w *workload) {
	if w.published || !userbill.IsNewborn(&w.sample.Workload, c.tickUS) {
		return
	}
	if unclaimedUS, known := w.outer.unclaimedCPU(); known && w.sample.Values.OrZero(schema.CPUUsageUS) > unclaimedUS {
		w.sample.StartUptimeUS, w.newborn = c.tickUS, false
	}
}

// boundContainer settles the tenant, working set and allocation of a container that a user named.
func (c *Collector) boundContainer(w *workload, s *snapshot.Snapshot) {
	untilUS := s.UptimeUS
	if exitUS := cmp.Or(w.emptiedUS, w.endedUS); w.state == ended && exitUS > c.tickUS {
		untilUS = min(untilUS, exitUS)
	}
	c.bound(&w.sample, w.outer, w.meter.Cores(&w.sample.Message, c.tickUS, untilUS), s)
}

// boundGuest is boundContainer for a tree.
func (c *Collector) boundGuest(g *guest, s *snapshot.Snapshot) {
	values, payer := &g.Sample.Values, g.host
	if g.outlivedHost {
		values.Set(schema.MemWorkingSetBytes, 0)
	} else if g.host != nil && g.host.sample.Values.Has(schema.MemWorkingSetBytes) {
		// A tree counts a shared page once for each process.
		left := g.host.sample.Values.OrZero(schema.MemWorkingSetBytes)
		values.Set(schema.MemWorkingSetBytes, min(left, values.OrZero(schema.MemWorkingSetBytes)))
	}
	if payer != nil && payer.sample.NamedBy != "" {
		payer = payer.outer
	}
	untilUS := s.UptimeUS
	for i := 0; g.Ended && i < len(s.Events); i++ {
		if event := &s.Events[i]; event.Event == schema.EventExit && event.Incarnation == g.Sample.Incarnation {
			untilUS = event.EventUptimeUS
		}
	}
	c.bound(g.Sample, payer, g.meter.Cores(&g.Sample.Message, c.tickUS, untilUS), s)
}

func (c *Collector) bound(inner *snapshot.Sample, payer *workload, usedCores float64, s *snapshot.Snapshot) {
	var outer *schema.Message
	if payer != nil {
		outer = &payer.sample.Message
		userbill.Enclose(&inner.Message, outer)
		if userbill.IsNewborn(&inner.Workload, c.tickUS) {
			inner.Values.Clear(schema.MemWorkingSetBytes)
		}
	}
	c.grants.Bound(&inner.Message, outer, &s.Node.Values, usedCores)
}

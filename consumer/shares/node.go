package shares

import (
	"slices"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/consumer/tenants"
	"github.com/usagebus/usagebus/schema"
)

type node struct {
	Heard    time.Time
	Due      time.Time // the time of its next tick
	Interval time.Duration
	// Periods has the one that stands, then those whose shares tick is still to close.
	Periods []*period

	spare *period
}

// period is what a node's ticks within one shares tick add up to: CPU time
// over all of them, and the rest as of the last.
type period struct {
	End      time.Time
	SpanUS   float64
	CPUCount float64
	MemTotal float64
	Tenants  map[string]holding
	// Rest is the node's use less its containers', so it can be below zero.
	Rest holding
}

type holding struct {
	UsedUS     float64
	AllocCores float64
	MemBytes   float64
}

func (n *node) silent(clock consumer.Clock) bool {
	return clock.Silent(n.Heard, n.Interval) || clock.Now.Sub(n.Heard) > history.MissedTicks*n.Interval+maxStanding
}

// periodTo returns the period to add a tick to.
func (n *node) periodTo(end time.Time) *period {
	if last := len(n.Periods) - 1; last >= 0 && !n.Periods[last].End.Before(end) {
		return n.Periods[last]
	}
	p := n.spare
	if n.spare = nil; p == nil {
		p = &period{Tenants: map[string]holding{}}
	}
	clear(p.Tenants)
	*p = period{End: end, Tenants: p.Tenants}
	n.Periods = append(n.Periods, p)
	return p
}

// carryTo begins the period with this end, if it is new, with one interval at the rates of the last.
// It is for the last tick of a stop, which is too short to give rates by itself.
func (n *node) carryTo(end time.Time) {
	last := n.Periods[len(n.Periods)-1]
	p := n.periodTo(end)
	if p == last {
		return
	}
	part := min(1, ratio(float64(n.Interval.Microseconds()), last.SpanUS))
	p.SpanUS, p.Rest.UsedUS = part*last.SpanUS, part*last.Rest.UsedUS
	for tenant, h := range last.Tenants {
		p.Tenants[tenant] = holding{UsedUS: part * h.UsedUS}
	}
}

// standing returns the period that counts in the shares tick with this end, if any.
func (n *node) standing(end time.Time) *period {
	for len(n.Periods) > 1 && !n.Periods[1].End.After(end) {
		n.spare = n.Periods[0]
		n.Periods = slices.Delete(n.Periods, 0, 1)
	}
	if len(n.Periods) == 0 || n.Periods[0].End.After(end) {
		return nil
	}
	return n.Periods[0]
}

// hasRates reports whether a tick says how busy its node is now, and not on
// average since boot or while the publisher was stopped.
func hasRates(t *history.Tick) bool {
	return t.Span > 0 && !t.Rebooted && (!t.NewRun || t.Span <= history.MissedTicks*t.Interval())
}

func allAllocated(t *history.Tick) bool {
	for i := range t.Series {
		if r := &t.Series[i]; !r.Ended && !r.Sample.Values.Has(schema.CPUAllocCores) {
			return false
		}
	}
	return true
}

func (p *period) add(t *history.Tick, basis Basis, tenantMap *tenants.Map) {
	for tenant, h := range p.Tenants {
		if h.UsedUS == 0 {
			delete(p.Tenants, tenant)
		} else {
			p.Tenants[tenant] = holding{UsedUS: h.UsedUS}
		}
	}
	var all holding
	for i := range t.Series {
		r := &t.Series[i]
		own := holdingOf(r, t.Span, basis)
		if r.Ended && own.UsedUS == 0 {
			continue
		}
		if tenant := tenantMap.Of(t.Heartbeat.Node, &r.Sample.Workload); tenant != schema.Unattributed {
			p.Tenants[tenant] = p.Tenants[tenant].plus(own)
			all = all.plus(own)
		}
	}

	values := &t.Heartbeat.Values
	p.SpanUS += float64(t.Span.Microseconds())
	p.CPUCount, p.MemTotal = values.OrZero(schema.CPUCount), values.OrZero(schema.MemTotalBytes)
	if t.Node.Rise.Has(schema.CPUUsageUS) {
		p.Rest.UsedUS += usedUS(&t.Node, t.Span) - all.UsedUS
	}
	p.Rest.MemBytes = 0
	if available, known := values.Get(schema.MemAvailableBytes); known && p.MemTotal > 0 {
		p.Rest.MemBytes = p.MemTotal - available - all.MemBytes
	}
}

func holdingOf(r *history.Reading, span time.Duration, basis Basis) holding {
	values := &r.Sample.Values
	h := holding{UsedUS: usedUS(r, span), MemBytes: values.OrZero(schema.MemWorkingSetBytes)}
	if basis == Allocation {
		if cores, set := values.Get(schema.CPUAllocCores); set {
			h.UsedUS, h.AllocCores = 0, cores
		}
		if bytes, set := values.Get(schema.MemAllocBytes); set {
			h.MemBytes = bytes
		}
	}
	if r.Ended {
		return holding{UsedUS: h.UsedUS}
	}
	return h
}

// usedUS returns the CPU time used within a tick's span. A rise over a longer
// time, after readings that were missed, counts in proportion.
func usedUS(r *history.Reading, span time.Duration) float64 {
	rise := r.Rise.OrZero(schema.CPUUsageUS)
	if over := r.Span(schema.CPUUsageUS); over > span {
		return rise * float64(span) / float64(over)
	}
	return rise
}

func (h holding) plus(o holding) holding {
	return holding{h.UsedUS + o.UsedUS, h.AllocCores + o.AllocCores, h.MemBytes + o.MemBytes}
}

func (p *period) cores(h holding) float64 { return h.AllocCores + ratio(h.UsedUS, p.SpanUS) }

func ratio(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return part / whole
}

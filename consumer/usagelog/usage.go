package usagelog

import (
	"math"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/consumer/meter"
	"github.com/usagebus/usagebus/schema"
)

// usage is what a workload or a node used over some time. Any two add up.
type usage struct {
	FirstUS, LastUS int64
	// Unobserved is the part of Seconds in which no publisher ran.
	Seconds, Unobserved float64
	Rise                rises
	CPU, Memory         resource
	// Peak is the highest usage, and WorkingPeak the highest working set, that the kernel's peak shows.
	Peak, WorkingPeak meter.Max
}

type resource struct {
	Used      meter.Summary
	Allocated meter.Integral
	// Unallocated is the part of what was used for which there was no allocation, in unit-seconds.
	Unallocated float64
}

// sketches are of hours and longer, so they are kept apart from each window's usage.
type sketches struct {
	CPU    meter.Quantiles
	Memory meter.Quantiles
}

func (s *sketches) merge(other *sketches) {
	s.CPU.Merge(&other.CPU)
	s.Memory.Merge(&other.Memory)
}

func (r *resource) merge(other *resource) {
	r.Used.Merge(&other.Used)
	r.Allocated.Merge(&other.Allocated)
	r.Unallocated += other.Unallocated
}

func (u *usage) isEmpty() bool { return u.LastUS == 0 }

func (u *usage) merge(other *usage) {
	if other.isEmpty() {
		return
	}
	u.cover(other.FirstUS, other.LastUS)
	u.Seconds += other.Seconds
	u.Unobserved += other.Unobserved
	for slot, rise := range other.Rise.all() {
		u.Rise.add(slot, rise)
	}
	u.CPU.merge(&other.CPU)
	u.Memory.merge(&other.Memory)
	u.Peak.Merge(&other.Peak)
	u.WorkingPeak.Merge(&other.WorkingPeak)
}

func (u *usage) cover(firstUS, lastUS int64) {
	if u.isEmpty() || firstUS < u.FirstUS {
		u.FirstUS = firstUS
	}
	u.LastUS = max(u.LastUS, lastUS)
}

// piece is the part of a tick's span that lies in one window.
type piece struct {
	tick *history.Tick
	// The span runs from fromUS to toUS on the wall clock, and the piece from begin to end, as parts of it.
	fromUS, toUS int64
	begin, end   float64
}

// partAt returns how much of the span lies before a time that is not before its start.
func (p *piece) partAt(us int64) float64 {
	if us >= p.toUS {
		return 1
	}
	return float64(us-p.fromUS) / float64(p.toUS-p.fromUS)
}

// life returns when a series lived, as parts of the tick's span.
func (p *piece) life(r *history.Reading) (born, died float64) {
	t := p.tick
	if t.Span == 0 {
		return 0, 1
	}
	age := time.Duration(max(0, t.Heartbeat.UptimeUS-r.Sample.StartUptimeUS)) * time.Microsecond
	born = 1 - float64(min(age, t.Span))/float64(t.Span)
	return born, min(1, born+float64(meter.Lived(t, r))/float64(t.Span))
}

// share returns how much of a series' life in the tick is before the piece, and how much before its end.
func (p *piece) share(r *history.Reading) (before, through float64) {
	if p.begin == 0 && p.end == 1 {
		return 0, 1
	}
	born, died := p.life(r)
	upTo := func(at float64) float64 {
		switch {
		case at == 0 || at < born:
			return 0
		case at >= died:
			return 1
		}
		return (at - born) / (died - born)
	}
	return upTo(p.begin), upTo(p.end)
}

// add charges a piece's share of a reading. Rounding the running total keeps the shares whole and their sum exact.
func (u *usage) add(p *piece, r *history.Reading, before, through float64, hour *sketches) {
	t, values := p.tick, &r.Sample.Values
	born, died := p.life(r)
	wall := func(part float64) int64 { return p.fromUS + int64(math.Round(part*float64(p.toUS-p.fromUS))) }
	u.cover(wall(max(born, p.begin)), wall(min(died, p.end)))
	for slot, field := range counters {
		if rise, known := r.Rise.Get(field); known {
			u.Rise.add(slot, int64(math.RoundToEven(rise*through)-math.RoundToEven(rise*before)))
		}
	}

	span := time.Duration(float64(meter.Lived(t, r)) * (through - before))
	if u.Seconds += span.Seconds(); t.NewRun && t.Span > history.MissedTicks*t.Interval() {
		u.Unobserved += span.Seconds()
	}
	cpuAllocation, memoryAllocation := schema.CPUAllocCores, schema.MemAllocBytes
	memory, hasMemory := values.Get(schema.MemWorkingSetBytes)
	if r.Sample.Type == schema.TypeNode {
		cpuAllocation, memoryAllocation = schema.CPUCount, schema.MemTotalBytes
		memory = max(0, values.OrZero(schema.MemTotalBytes)-values.OrZero(schema.MemAvailableBytes))
		hasMemory = values.Has(schema.MemTotalBytes) && values.Has(schema.MemAvailableBytes)
		u.Peak.Merge(&meter.Max{Highest: memory, Known: hasMemory})
	}
	cores, _, hasCores := meter.Level(t, r, schema.CPUCores)
	u.CPU.add(cores, hasCores, values, cpuAllocation, span, &hour.CPU)
	u.Memory.add(memory, hasMemory, values, memoryAllocation, span, &hour.Memory)
}

func (r *resource) add(used float64, known bool, values *schema.Values, allocation schema.Field, span time.Duration, hour *meter.Quantiles) {
	if known {
		r.Used.Add(used, span)
		hour.Add(used, span)
	}
	if allocated, set := values.Get(allocation); set {
		r.Allocated.Add(allocated, span)
	} else if known {
		r.Unallocated += used * span.Seconds()
	}
}

package usagelog

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/valyala/fastjson"

	"github.com/usagebus/usagebus/consumer/meter"
	"github.com/usagebus/usagebus/schema"
)

// A log that has records but no state reads the stream again from its start. Each node's ticks only
// move the baselines until they pass its last record, and the tick that spans that record's end is charged
// from there. The hour and the day that were open are made again from their finer records, under the same batches.

// logged is how far a node's records went at the start.
type logged struct {
	UsageUS, HolesUS int64
	// MessagesUS is by the node's own clock, as events and samples bear that.
	MessagesUS int64
}

// hasLinesOf reports whether what is written at once, and not with a window, was written for a tick.
func (g logged) hasLinesOf(p *piece) bool {
	return p.tick.Heartbeat.TimeUS <= g.MessagesUS || p.toUS <= g.HolesUS
}

// resume moves each node on to the end of its records, if the machine has a survey.
func (l *Machine) resume() {
	s := l.survey
	if s == nil {
		return
	}
	l.survey = nil
	l.state.BeganUS = max(l.state.BeganUS, s.latestUS)
	awaited := map[string]bool{}
	for _, a := range s.awaited {
		awaited[a.Node] = true
	}
	for _, name := range slices.Sorted(maps.Keys(s.nodes)) {
		found, n := s.nodes[name], l.state.Nodes[name]
		if n == nil {
			n = &node{Name: name, Heard: time.UnixMicro(max(found.UsageUS, found.MessagesUS)), LastUS: found.UsageUS, Stopped: !awaited[name]}
			l.state.Nodes[name] = n
		} else if n.LastUS >= found.UsageUS {
			continue
		}
		// No batch to come may have the name of one that is written.
		n.Logged, n.Opened = found.logged, found.UsageUS
		n.reopen(found.last, s.written)
	}
	l.err = errors.Join(l.err, l.refill(s, hours), l.refill(s, windows))
}

// reopen makes the hour and the day of a node's last record the open ones, unless they are rolled up.
func (n *node) reopen(last Head, written map[Batch]bool) {
	if last.DayBatch == (Batch{}) || written[last.DayBatch] {
		return
	}
	n.Open[days] = around(last.StartUS, day)
	n.Open[days].Batch = last.DayBatch
	if last.HourBatch != (Batch{}) && !written[last.HourBatch] {
		n.Open[hours] = around(last.StartUS, time.Hour)
		n.Open[hours].Batch = last.HourBatch
	}
}

// refill adds the records of one level to the reopened periods of the next.
func (l *Machine) refill(s *survey, at level) error {
	open, openDays := map[Batch]*node{}, map[int64]bool{}
	for _, n := range l.state.Nodes {
		if above := n.Open[at+1]; above.EndUS != 0 && n.Logged.UsageUS != 0 {
			open[above.Batch] = n
			openDays[n.Open[days].StartUS] = true
		}
	}
	nodeOf := func(h Head) *node {
		if at == hours {
			return open[h.DayBatch]
		}
		return open[h.HourBatch]
	}
	found := map[*Who]*series{}
	reader := Reader{Sketches: true, Wants: func(h Head) bool { return nodeOf(h) != nil }}
	reader.Take = func(r *Record) error {
		n := nodeOf(r.Head)
		into := &n.Own
		if !r.IsNode {
			if found[r.Who] == nil {
				// It has ended, unless a tick shows otherwise.
				found[r.Who] = &series{Workload: r.Workload, Written: true, Ended: true}
				n.Series, n.byKey = append(n.Series, found[r.Who]), nil
			}
			into = found[r.Who]
		}
		l.refillSeries(into, at, r, reader.decoder.value)
		return nil
	}
	return s.read(context.Background(), &reader, kindOf[at], func(start time.Time) bool { return openDays[start.UnixMicro()] })
}

func (l *Machine) refillSeries(s *series, at level, r *Record, line *fastjson.Value) {
	u, into := usageIn(r, line), &s.Hour
	if at == hours {
		into = &s.Day
	}
	l.addTo(&into.Usage, &u)
	refillSketch(&into.CPU, r.CPUSketch, &u.CPU)
	refillSketch(&into.Memory, r.MemSketch, &u.Memory)
	s.Workload.Image = string(line.GetStringBytes("image"))
	for i, field := range limitFields {
		s.Limits[i] = optional{line.GetFloat64(field.String()), line.Exists(field.String())}
	}
}

// refillSketch counts a window, which has no sketch, at its highest value, as a report does.
func refillSketch(into, sketch *meter.Quantiles, r *resource) {
	if sketch != nil {
		into.Merge(sketch)
		return
	}
	into.Add(r.Used.Max.Highest, time.Duration(r.Used.Deviation.Seconds*float64(time.Second)))
}

// usageIn reads back what [Machine.writePeriod] wrote.
func usageIn(r *Record, line *fastjson.Value) usage {
	u := usage{FirstUS: r.FirstUS, LastUS: r.LastUS, Seconds: r.OrZero(Seconds), Unobserved: r.OrZero(UnobservedSeconds)}
	for slot, field := range counters {
		if line.Exists(field.String()) {
			u.Rise.add(slot, line.GetInt64(field.String()))
		}
	}
	u.CPU = resourceIn(r, line, schema.CPUCores, CPUAllocCoreSeconds, CPUUnallocCoreSeconds)
	u.Memory = resourceIn(r, line, schema.MemWorkingSetBytes, MemAllocByteSeconds, MemUnallocByteSeconds)
	// These sums have more digits than the averages.
	if used := &u.CPU.Used.Deviation; used.Seconds > 0 {
		used.Mean = r.OrZero(CPUUsageUS) / 1e6 / used.Seconds
	}
	if used := &u.Memory.Used.Deviation; used.Seconds > 0 {
		used.Mean = r.OrZero(MemByteSeconds) / used.Seconds
	}
	u.Peak.Highest, u.Peak.Known = r.Get(MemPeakBytes)
	u.WorkingPeak.Highest, u.WorkingPeak.Known = r.Get(MemWorkingSetPeak)
	return u
}

func resourceIn(r *Record, line *fastjson.Value, of schema.Field, alloc, unalloc Figure) (into resource) {
	figure := func(suffix string) float64 { return line.GetFloat64(of.String() + suffix) }
	seconds := r.OrZero(Seconds)
	if count := int64(figure("_count")); count > 0 {
		into.Used = meter.Summary{
			Count:     count,
			Min:       meter.Min{Lowest: figure("_min"), Known: true},
			Max:       meter.Max{Highest: figure("_max"), Known: true},
			Deviation: meter.Deviation{Seconds: seconds, Squares: figure("_stddev") * figure("_stddev") * seconds},
		}
	}
	if allocated, isSet := r.Get(alloc); isSet {
		into.Allocated, into.Unallocated = meter.Integral{Sum: allocated, Seconds: seconds}, r.OrZero(unalloc)
	} else if of == schema.CPUCores {
		into.Unallocated = r.OrZero(CPUUsageUS) / 1e6
	} else {
		into.Unallocated = r.OrZero(MemByteSeconds)
	}
	return into
}

// recall takes a tick that the records have already. The last such ticks say which workloads live on.
func (l *Machine) recall(n *node, p *piece) {
	if n.Logged.UsageUS-p.toUS > n.Interval.Microseconds() {
		return
	}
	s := &n.Own
	for i := range p.tick.Series {
		r := &p.tick.Series[i]
		s = n.find(&r.Sample.Workload, s)
		s.noteLimits(&r.Sample.Values)
		s.Written, s.Ended = true, r.Ended
	}
	n.byKey = nil // to count those that have ended anew
}

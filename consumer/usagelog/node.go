package usagelog

import (
	"slices"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

// level is a size of period. What is written at one level is added to the next.
type level int

const (
	windows level = iota
	hours
	days
	levels
)

// maxEnded is how many ended workloads a node holds for its roll-ups, beyond one for each that lives.
const maxEnded = 5000

var limitFields = []schema.Field{schema.CPUAllocCores, schema.CPULimitCores, schema.MemAllocBytes, schema.MemLimitBytes, schema.MemPeakBytes}

// node has its own periods, since its ticks may come days after everyone else's.
type node struct {
	Name     string         `msgpack:"name"`
	Heard    time.Time      `msgpack:"heard"`
	Interval time.Duration  `msgpack:"interval"`
	LastUS   int64          `msgpack:"last_us"` // the time of its last tick
	Open     [levels]period `msgpack:"open"`
	Opened   int64          `msgpack:"opened"` // periods so far
	Own      series         `msgpack:"own"`
	Series   []*series      `msgpack:"series"`

	byKey map[seriesKey]*series
	ended int
}

// period is an open window, hour or day. The zero value is none.
type period struct {
	StartUS int64 `msgpack:"start_us"`
	EndUS   int64 `msgpack:"end_us"`
	// Batch names the records that it will be written as.
	Batch Batch `msgpack:"batch"`
}

type seriesKey struct {
	id          string
	incarnation int64
}

type series struct {
	Workload schema.Workload `msgpack:"workload"`
	Limits   schema.Values   `msgpack:"limits"`
	Usage    [levels]*usage  `msgpack:"usage"`
	// Life is all of its windows that have been written.
	Life    *usage `msgpack:"life"`
	Written bool   `msgpack:"written"`
	Ended   bool   `msgpack:"ended"`
}

func (n *node) find(w *schema.Workload) *series {
	if n.byKey == nil {
		n.byKey, n.ended = make(map[seriesKey]*series, len(n.Series)), 0
		for _, s := range n.Series {
			if n.byKey[seriesKey{s.Workload.ID, s.Workload.Incarnation}] = s; s.Ended {
				n.ended++
			}
		}
	}
	key := seriesKey{w.ID, w.Incarnation}
	s := n.byKey[key]
	if s == nil {
		s = &series{Workload: *w}
		n.byKey[key], n.Series = s, append(n.Series, s)
	}
	return s
}

// enter makes these the open periods, and writes any others first.
func (l *Machine) enter(n *node, t *history.Tick, window period) {
	wanted := [levels]period{window, around(window.StartUS, time.Hour), around(window.StartUS, day)}
	for at := days; at >= windows; at-- {
		if open := n.Open[at]; open.EndUS != 0 && (open.StartUS != wanted[at].StartUS || open.EndUS != wanted[at].EndUS) {
			l.flush(n, at)
		}
	}
	for at := range levels {
		if n.Open[at].EndUS == 0 {
			n.Opened++
			n.Open[at] = wanted[at]
			n.Open[at].Batch = newBatch(t.Heartbeat, n.Opened)
		}
	}
}

// around returns the period of some length that a time lies in.
func around(us int64, length time.Duration) period {
	start := us - us%length.Microseconds()
	return period{StartUS: start, EndUS: start + length.Microseconds()}
}

// flush writes a node's open periods up to a level. In each, the node's own record comes last.
func (l *Machine) flush(n *node, upTo level) {
	for at := windows; at <= upTo; at++ {
		if n.Open[at].EndUS == 0 {
			continue
		}
		for _, s := range n.Series {
			l.flushSeries(n, s, at)
		}
		l.flushSeries(n, &n.Own, at)
		n.Open[at] = period{}
	}
	if upTo == days {
		n.Series, n.byKey = slices.DeleteFunc(n.Series, func(s *series) bool { return s.Ended }), nil
	}
}

func (l *Machine) flushSeries(n *node, s *series, at level) {
	u := s.Usage[at]
	if u == nil {
		return
	}
	l.writePeriod(n, s, at)
	s.Usage[at], s.Written = nil, true
	if at == windows && s != &n.Own && !s.Ended {
		ensure(&s.Life).merge(u)
	}
	if at < days {
		ensure(&s.Usage[at+1]).merge(u)
	}
}

func ensure(u **usage) *usage {
	if *u == nil {
		*u = new(usage)
	}
	return *u
}

// charge adds a piece of a reading to a series' open window.
func (s *series) charge(p *piece, r *history.Reading) {
	before, through := p.share(r)
	if before == through {
		return
	}
	u := ensure(&s.Usage[windows])
	u.add(p, r, before, through)

	values := &r.Sample.Values
	if used, known := values.Get(schema.MemUsageBytes); known {
		u.Peak.Add(used, 0)
	}
	// The kernel's peak is of the whole life. It belongs to this window if it has just risen.
	before, known := s.Limits.Get(schema.MemPeakBytes)
	if peak := values.OrZero(schema.MemPeakBytes); through == 1 && peak > before && (known || r.Rise.Has(schema.CPUUsageUS)) {
		u.Peak.Add(peak, 0)
	}
}

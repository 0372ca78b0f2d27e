// Package usagelog keeps who used what: windows, hourly and daily roll-ups,
// events and summaries, as JSON Lines. [Machine] is the pure part, and [Folder] its sink.
package usagelog

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

const (
	stateVersion = 1
	day          = 24 * time.Hour
	// maxSpan is how far back one tick's rises are spread.
	maxSpan = 31 * day
	// maxDrift is how far the wall clock may stray from the uptime between two ticks that follow each other.
	maxDrift  = 2 * time.Second
	lookEvery = 5 * time.Second
	// closeAfter is how long after its end a day waits for stragglers.
	closeAfter = 10 * time.Minute
)

// Config is the machine's flags.
type Config struct {
	Window time.Duration `default:"5m" help:"Time that one record covers, from 1s to 1h. Windows also end on the hour."`
	Raw    bool          `help:"Write every sample too."`
}

// Sink takes the log's lines.
type Sink interface {
	// Append adds whole lines, which are borrowed, to a day's file of some kind.
	Append(File, []byte) error
	// Tidy says that the days for which isOver is true will get no more lines, short of a late backlog.
	Tidy(now time.Time, isOver func(day time.Time) bool) error
}

// Machine is the [consumer.Machine] for the usage log.
type Machine struct {
	config Config
	sink   Sink
	state  state

	unpacked usage // scratch space, so that no other has to be on the heap
	line     line
	file     File // that the lines so far are for
	err      error
}

type state struct {
	Nodes  map[string]*node `msgpack:"nodes"`
	LookAt time.Time        `msgpack:"look_at"`
	// Counters names the slots of each [rises].
	Counters []string `msgpack:"counters"`
}

// New returns a machine that writes to a sink.
func New(config Config, sink Sink) (*Machine, error) {
	if config.Window < time.Second || config.Window > time.Hour {
		return nil, fmt.Errorf("--window is %v, and must be from 1s to 1h", config.Window)
	}
	return &Machine{config: config, sink: sink, state: state{Nodes: map[string]*node{}, Counters: counterNames()}}, nil
}

// Name implements [consumer.Machine].
func (l *Machine) Name() string { return "log" }

// Save implements [consumer.Machine].
func (l *Machine) Save() ([]byte, error) { return consumer.MarshalState(stateVersion, &l.state) }

// Restore implements [consumer.Machine].
func (l *Machine) Restore(data []byte) error {
	l.state = state{Nodes: map[string]*node{}}
	if err := consumer.UnmarshalState(data, stateVersion, &l.state); err != nil {
		return err
	}
	l.adoptCounters()
	return l.send()
}

// Observe implements [consumer.Machine].
func (l *Machine) Observe(t *history.Tick, clock consumer.Clock) error {
	n := l.state.Nodes[t.Heartbeat.Node]
	if n == nil {
		n = &node{Name: t.Heartbeat.Node}
		l.state.Nodes[n.Name] = n
	}
	n.Heard, n.Interval = clock.Now, t.Interval()
	l.writeMessages(t)

	// Ticks on the grid then fill their windows exactly.
	p := piece{tick: t, toUS: max(t.Time.UnixMicro(), maxSpan.Microseconds()+1)}
	p.fromUS = p.toUS - min(t.Span, maxSpan).Microseconds()
	if t.Span > 0 && n.LastUS < p.toUS && max(n.LastUS-p.fromUS, p.fromUS-n.LastUS) <= maxDrift.Microseconds() {
		p.fromUS = n.LastUS
	}
	for atUS := min(p.fromUS, p.toUS-1); p.end < 1; {
		window := l.windowAt(atUS, t.Span)
		l.enter(n, t, window)
		if p.begin, p.end, atUS = p.end, 1, window.EndUS; atUS < p.toUS {
			p.end = float64(atUS-p.fromUS) / float64(p.toUS-p.fromUS)
		}
		l.charge(n, &p)
	}
	n.LastUS = p.toUS

	if n.ended > maxEnded+len(n.Series)-n.ended {
		l.flush(n, days) // early, so that churn takes no more memory than this
	}
	l.flushOver(n, p.toUS)
	return l.send()
}

// windowAt returns the window that starts at or before a time. A span of hours is not worth finer records than that.
func (l *Machine) windowAt(us int64, span time.Duration) period {
	hour, window := around(us, time.Hour), around(us, l.config.Window)
	if span > time.Hour {
		return hour
	}
	return period{StartUS: max(window.StartUS, hour.StartUS), EndUS: min(window.EndUS, hour.EndUS)}
}

func (l *Machine) charge(n *node, p *piece) {
	t := p.tick
	n.Own.charge(p, &t.Node)
	s := &n.Own
	for i := range t.Series {
		r := &t.Series[i]
		s = n.find(&r.Sample.Workload, s)
		if !r.Ended || r.Sample.Stamp == t.Heartbeat.Stamp {
			l.identify(n, s, &r.Sample.Workload, p.toUS)
			s.charge(p, r)
		}
		if p.end < 1 {
			continue
		}
		s.noteLimits(&r.Sample.Values)
		if r.Ended && !s.Ended {
			l.writeSummary(n, s, r.Sample, t, p.toUS)
			s.Life = rollup{}
			n.ended++
		}
		s.Ended = r.Ended
	}
}

// identify keeps a series under its latest name, and says so if records have another.
func (l *Machine) identify(n *node, s *series, w *schema.Workload, nowUS int64) {
	was := &s.Workload
	isSame := w.Name == was.Name && w.Tenant == was.Tenant && w.Group == was.Group && w.Runtime == was.Runtime && slices.Equal(w.Labels, was.Labels)
	if *was = *w; !isSame && s.Written {
		l.writeRename(n, s, nowUS)
	}
}

// flushOver writes the periods that ended by a time.
func (l *Machine) flushOver(n *node, us int64) {
	for at := days; at >= windows; at-- {
		if end := n.Open[at].EndUS; end != 0 && end <= us {
			l.flush(n, at)
		}
	}
}

// Advance implements [consumer.Machine]. It closes the periods of silent nodes.
func (l *Machine) Advance(clock consumer.Clock) (time.Time, error) {
	if wait := l.state.LookAt.Sub(clock.Now); wait > 0 && wait <= lookEvery {
		return l.state.LookAt, nil
	}
	l.state.LookAt = clock.Now.Truncate(lookEvery).Add(lookEvery)
	open := map[int64]bool{}
	for _, name := range slices.Sorted(maps.Keys(l.state.Nodes)) {
		n := l.state.Nodes[name]
		if clock.Silent(n.Heard, n.Interval) {
			l.flushOver(n, clock.Now.UnixMicro())
		}
		if open[n.Open[days].StartUS] = true; clock.Now.Sub(n.Heard) > history.KeepSilent {
			l.flush(n, days)
			delete(l.state.Nodes, name)
		}
	}
	return l.state.LookAt, errors.Join(l.send(), l.sink.Tidy(clock.Now, func(start time.Time) bool {
		return !open[start.UnixMicro()] && clock.Now.Sub(start) > day+closeAfter
	}))
}

// Finish implements [consumer.Finisher]. It writes every open period, so the files
// are whole without the state. After a restart the rest of each is another record.
func (l *Machine) Finish(consumer.Clock) error {
	for _, name := range slices.Sorted(maps.Keys(l.state.Nodes)) {
		l.flush(l.state.Nodes[name], days)
	}
	return l.send()
}

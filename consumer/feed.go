package consumer

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/schema"
)

// The limits past which a message is skipped.
const (
	MaxNodes        = 20_000
	MaxTickMessages = 100_000
	MaxInterval     = 24 * time.Hour
)

const (
	// maxSkew is how far a node's clock may be from the broker's and still be believed.
	maxSkew = 2 * time.Second
	// A time further back than this is a clock that was set back, not jitter.
	maxJitter = 10 * time.Second
	// keepBuffers is how long a silent node keeps its buffers.
	keepBuffers = time.Hour
)

// ErrSkipped wraps the reason why a message was of no use. The feed goes on.
var ErrSkipped = errors.New("skipped a message")

// Delivery is a message as the broker gave it.
type Delivery struct {
	Subject string
	Payload []byte
	// Time is the broker's timestamp or, without JetStream, the arrival.
	Time time.Time
	// Age is the [schema.AgeHeader] of a heartbeat that was sent late.
	Age time.Duration
}

// Stats counts what a feed has met since it was made.
type Stats struct {
	Ticks      int64 // applied
	Late       int64 // of those, from a backlog
	Repeats    int64 // whole ticks that were dropped
	Incomplete int64 // ticks given up when another began
	Skipped    int64 // messages
}

// Feed decodes each message once, and runs one history for all its machines.
// It serves one goroutine, and allocates nothing for a steady tick.
type Feed struct {
	machines []Machine
	history  history.History
	nodes    map[string]*assembly // by subject token
	clock    Clock
	stats    Stats

	interval    time.Duration // of the last tick
	interrupted bool
	next        time.Time
	expired     time.Time

	decoder schema.Decoder
	subject []byte
	tick    history.Tick
}

// NewFeed returns a feed that calls the machines in the order given.
func NewFeed(machines ...Machine) *Feed {
	return &Feed{machines: machines, nodes: map[string]*assembly{}}
}

// Stats returns the counts so far.
func (f *Feed) Stats() Stats { return f.stats }

// Next returns when a machine next needs [Feed.Advance], or the zero time.
func (f *Feed) Next() time.Time { return f.next }

// Interrupted says that the broker was out of reach until the next time that
// the feed is given, so nodes get time to come back before they are silent.
func (f *Feed) Interrupted() { f.interrupted = true }

// Receive takes one message, and keeps none of its bytes. An error is either
// [ErrSkipped] or a machine's.
func (f *Feed) Receive(d Delivery) error {
	a, err := f.gather(d)
	if err != nil {
		f.stats.Skipped++
		return fmt.Errorf("%w on %.300q: %w", ErrSkipped, d.Subject, err)
	}
	if f.interval > 0 && d.Time.Sub(f.clock.Now) > history.MissedTicks*f.interval {
		f.interrupted = true
	}
	f.setTime(d.Time)
	heartbeat, rest := a.take()
	if heartbeat == nil {
		return nil
	}

	t := &f.tick
	t.Heartbeat, t.Messages, t.Time = heartbeat, rest, time.UnixMicro(heartbeat.TimeUS)
	if taken := d.Time.Add(-a.age); t.Time.Sub(taken).Abs() > maxSkew {
		t.Time = taken
	}
	// A tick that was sent on time is not late, however its clock leans.
	t.Late = a.age > 0 && d.Time.Sub(t.Time) > history.MissedTicks*t.Interval()
	if !f.history.Apply(t) {
		f.stats.Repeats++
		return nil
	}
	f.stats.Ticks++
	if t.Late {
		f.stats.Late++
	}
	f.interval = t.Interval()
	err = f.advance()
	for _, m := range f.machines {
		err = errors.Join(err, m.Observe(t, f.clock))
	}
	return errors.Join(err, f.advance())
}

// Advance moves time on when no message does.
func (f *Feed) Advance(now time.Time) error {
	f.setTime(now)
	return f.advance()
}

func (f *Feed) gather(d Delivery) (*assembly, error) {
	// The token is not unescaped, which would allocate; decode checks the whole subject.
	node, _, _ := strings.Cut(strings.TrimPrefix(d.Subject, strings.TrimSuffix(schema.NodeSubjects, ">")), ".")
	a, known := f.nodes[node]
	if !known {
		if len(f.nodes) >= MaxNodes {
			return nil, fmt.Errorf("there are already %d nodes, which is the limit", MaxNodes)
		}
		a = new(assembly)
	}
	m := a.spare()
	if err := f.decode(d, m); err != nil {
		return nil, err
	}
	if !known {
		f.nodes[node] = a
	}
	if first := a.buffers[0]; first.Stamp != m.Stamp {
		if !f.history.Applied(first) {
			f.stats.Incomplete++
		}
		a.abandon()
	}
	if a.held >= MaxTickMessages {
		return nil, fmt.Errorf("its tick has more than %d messages, which is the limit", MaxTickMessages)
	}
	if a.heard = d.Time; m.Type == schema.TypeNode {
		a.age = d.Age
	}
	a.keep()
	return a, nil
}

func (f *Feed) decode(d Delivery, m *schema.Message) error {
	if err := f.decoder.Decode(d.Payload, m); err != nil {
		return err
	}
	if m.Type != schema.TypeNode && m.Type != schema.TypeContainer && m.Type != schema.TypeEvent {
		return fmt.Errorf("a node does not send the type %.40q", m.Type)
	}
	if m.IntervalUS > MaxInterval.Microseconds() {
		return fmt.Errorf("its interval is over %v, which is the limit", MaxInterval)
	}
	if f.subject = m.AppendSubject(f.subject[:0]); string(f.subject) != d.Subject {
		return fmt.Errorf("its payload belongs on %.300q", f.subject)
	}
	return nil
}

func (f *Feed) setTime(now time.Time) {
	ahead := now.Sub(f.clock.Now)
	if ahead > 0 || ahead < -maxJitter {
		f.clock.Now = now
	}
	if f.interrupted || ahead < -maxJitter {
		f.clock.GapEnd, f.clock.Settled = f.clock.Now, f.clock.Now.Add(bus.MaxReconnectDelay)
		f.interrupted = false
	}
}

func (f *Feed) advance() (err error) {
	if now := f.clock.Now; now.Sub(f.expired).Abs() > time.Minute {
		f.expired = now
		f.history.Expire(now)
		maps.DeleteFunc(f.nodes, func(_ string, a *assembly) bool { return now.Sub(a.heard) > keepBuffers })
	}
	f.next = time.Time{}
	for _, m := range f.machines {
		next, failure := m.Advance(f.clock)
		if !next.IsZero() && (f.next.IsZero() || next.Before(f.next)) {
			f.next = next
		}
		err = errors.Join(err, failure)
	}
	return err
}

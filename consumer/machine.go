// Package consumer gives meaning to the stream. A [Feed] turns raw messages
// into whole ticks and hands them to any number of state machines; it has no
// clock, lock or I/O. A [Runner] connects a feed to NATS, the clock and the disk.
package consumer

import (
	"time"

	"github.com/usagebus/usagebus/consumer/history"
)

// Machine is a consumer's logic. It has no clock, lock or I/O of its own: its
// results go to a sink that it was given, and its errors are that sink's.
type Machine interface {
	// Name is the key of the machine's saved state.
	Name() string
	// Observe takes a whole tick, once. The tick is borrowed for the call.
	// Advance is called before and after, with the same clock.
	Observe(tick *history.Tick, clock Clock) error
	// Advance does what is due, and returns when something next will be, or the
	// zero time. The time can leap, and goes back if the broker's clock is set back.
	Advance(clock Clock) (next time.Time, err error)
	// Save returns the state, with a version of the machine's own.
	Save() ([]byte, error)
	// Restore takes what Save returned, before any other call.
	Restore(state []byte) error
}

// Forgetter is a [Machine] that keeps something for each node. It is told when the feed drops a silent
// node's baselines, so that its memory is bounded as the feed's is.
type Forgetter interface {
	Forget(node string, clock Clock) error
}

// Clock is a consumer's time, which is the broker's.
type Clock struct {
	Now time.Time
	// GapEnd is when the last reconnect, or gap in the whole stream, ended.
	GapEnd time.Time
	// Settled is when every publisher has had time to reconnect since.
	Settled time.Time
	// Behind says that Now is in the past: the consumer is catching up, or
	// replaying. Files are written as ever, but nobody should be told that this is news.
	Behind bool
}

// SilentAt returns when a node that was last heard at the given time will have
// missed three heartbeats that it could have sent.
func (c Clock) SilentAt(heard time.Time, interval time.Duration) time.Time {
	if heard.Before(c.GapEnd) && !c.Now.Before(c.GapEnd) {
		heard = c.Settled
	}
	return heard.Add(history.MissedTicks * interval)
}

// Silent reports whether [Clock.SilentAt] has passed.
func (c Clock) Silent(heard time.Time, interval time.Duration) bool {
	return c.Now.After(c.SilentAt(heard, interval))
}

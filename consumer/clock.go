package consumer

import (
	"time"

	"github.com/usagebus/usagebus/consumer/history"
)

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

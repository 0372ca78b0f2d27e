package viewmodel

import (
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/internal/view/fleet"
)

// State says whether a view's figures are current, or why not.
type State string

// The states. Where several hold, the first is the one that is told.
const (
	Disconnected State = "disconnected" // the broker is out of reach
	CatchingUp   State = "catching-up"  // the stream's past is being read
	Waiting      State = "waiting"      // no node has been heard
	Silent       State = "silent"       // every node is silent
	Stalled      State = "stalled"      // the broker is there, and ticks do not come
	Live         State = "live"
)

// Freshness follows a view, and says whether it can be believed.
//
// A feed that stands still calls no node silent, and the viewer's clock may differ
// from the fleet's. So a stall shows only in how long the same tick has been seen
// to be the newest. Time without a broker is no stall, and does not count as overdue.
type Freshness struct {
	State State
	// Newest is the time of the last tick, and Heard is when it was first seen, by the viewer's clock.
	Newest, Heard time.Time
	// Overdue is how long a stall has lasted.
	Overdue time.Duration

	lastDisconnected time.Time
}

// Observe brings the state up to date.
func (f *Freshness) Observe(view *fleet.View, connected bool, now time.Time) {
	if !view.Time.Equal(f.Newest) {
		f.Newest, f.Heard = view.Time, now
	}
	var slowest time.Duration
	for _, n := range view.Nodes {
		if !n.Silent {
			slowest = max(slowest, n.Interval(), time.Second)
		}
	}
	patience := history.MissedTicks * slowest
	f.Overdue = 0
	switch {
	case !connected:
		f.State, f.lastDisconnected = Disconnected, now
	case view.CatchingUp:
		f.State = CatchingUp
	case view.Time.IsZero():
		f.State = Waiting
	case slowest == 0:
		f.State = Silent
	case now.Sub(f.Heard) > patience:
		f.State = Stalled
		f.Overdue = min(now.Sub(f.Heard), now.Sub(f.lastDisconnected)) - patience
	default:
		f.State = Live
	}
}

package web

import (
	"sync"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/internal/view/fleet"
)

// freshness says whether the figures are current, or why not.
type freshness string

const (
	live         freshness = "live"
	waiting      freshness = "waiting" // no node has been heard
	catchingUp   freshness = "catching-up"
	silent       freshness = "silent"  // every node is
	stalled      freshness = "stalled" // the broker is there, and the stream does not come
	disconnected freshness = "disconnected"
)

// maxLag is how far behind figures may be and still serve: the usual time between two scrapes.
const maxLag = 15 * time.Second

// source lends a fleet's view, and says how fresh it is.
type source struct {
	fleet     *fleet.Fleet
	connected func() bool

	// A feed that stands still calls no node silent. Our clock may differ from
	// the broker's, so that shows only in how long requests have seen one tick.
	mu           sync.Mutex
	newest, seen time.Time
}

func (s *source) read(read func(*fleet.View, freshness)) {
	connected := s.connected()
	s.fleet.Read(func(view *fleet.View) { read(view, s.freshness(view, connected)) })
}

func (s *source) freshness(view *fleet.View, connected bool) freshness {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.newest.Equal(view.Time) || !connected {
		s.newest, s.seen = view.Time, time.Now()
	}
	var longest time.Duration
	for _, n := range view.Nodes {
		if !n.Silent {
			longest = max(longest, time.Duration(n.Heartbeat.IntervalUS)*time.Microsecond)
		}
	}
	switch {
	case !connected:
		return disconnected
	case view.CatchingUp:
		return catchingUp
	case view.Time.IsZero():
		return waiting
	case longest == 0:
		return silent
	case time.Since(s.seen) > history.MissedTicks*longest+maxLag:
		return stalled
	}
	return live
}

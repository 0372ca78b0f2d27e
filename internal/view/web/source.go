package web

import (
	"sync"
	"time"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/internal/view/viewmodel"
)

// source lends a fleet's view, and says how fresh it is.
type source struct {
	fleet     *fleet.Fleet
	connected func() bool

	mu        sync.Mutex
	freshness viewmodel.Freshness
}

func (s *source) read(read func(*fleet.View, viewmodel.Freshness)) {
	connected := s.connected()
	s.fleet.Read(func(view *fleet.View) { read(view, s.observe(view, connected)) })
}

func (s *source) observe(view *fleet.View, connected bool) viewmodel.Freshness {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.freshness.Observe(view, connected, time.Now())
	return s.freshness
}

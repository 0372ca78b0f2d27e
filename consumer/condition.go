package consumer

import (
	"errors"
	"fmt"
	"time"
)

// Condition is how a consumer is doing.
type Condition struct {
	// Lag is how far behind the stream it is.
	Lag time.Duration
	// Lost counts the messages that it will never apply, since the program started.
	Lost int64
	// Trouble says why it does not do its work, and is nil if it does.
	Trouble error
}

// Condition may be called from any goroutine, but not from a machine.
func (r *Runner) Condition() Condition {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.Feed.stats
	c := Condition{Lag: r.lag, Lost: stats.Expired + stats.Refused, Trouble: r.Feed.refusing()}
	if r.unread != nil {
		c.Trouble = errors.Join(c.Trouble, fmt.Errorf("cannot read the stream: %w", r.unread))
	}
	if r.unsaved != nil {
		c.Trouble = errors.Join(c.Trouble, fmt.Errorf("cannot write the output or the state: %w", r.unsaved))
	}
	return c
}

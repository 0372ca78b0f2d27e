package runner

import (
	"context"
	"time"
)

const (
	// drainPatience bounds the wait at a stop. What is left stays in the stream for the next start.
	drainPatience = time.Second
	drainPoll     = 10 * time.Millisecond
)

// drain lets a consumer that is being stopped read what the broker has now, such as
// the last tick of a publisher that was stopped just before it.
func (r *Runner) drain(stopped context.Context) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stopped), drainPatience)
	defer cancel()
	for ctx.Err() == nil && r.Conn.IsConnected() && !r.isDrained(ctx) {
		time.Sleep(drainPoll)
	}
}

// isDrained is also true if there is no telling, or no hope.
func (r *Runner) isDrained(ctx context.Context) bool {
	var s subscription
	var at position
	var isHopeless bool
	r.do(func() {
		isHopeless = r.subscription == nil || r.lag > maxLag
		if !isHopeless {
			s, at = *r.subscription, r.position
		}
	})
	if isHopeless {
		return true
	}
	if s.probe.js != nil {
		atEnd, err := s.probe.isAtEnd(ctx, at)
		return atEnd || err != nil
	}
	// The server answers a ping after all that it has sent us before.
	if r.Conn.FlushWithContext(ctx) != nil {
		return true
	}
	for _, sub := range s.live {
		if waiting, _, _ := sub.Pending(); waiting > 0 {
			return false
		}
	}
	return true
}

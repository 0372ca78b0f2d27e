package consumer

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	// maxSleep bounds the wait between two looks at the clock and the connection.
	maxSleep = time.Second
	// probeAgain is the wait for messages that the broker says are on their way.
	probeAgain = 50 * time.Millisecond
)

var errNotDelivered = errors.New("the broker has messages for this consumer, and sends none")

// wake moves the feed on by the clock, and reports whether the subscription is still good.
func (r *Runner) wake(ctx context.Context) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.source
	if s == nil || r.unwritten() > maxUnwritten {
		return false
	}
	if r.Conn.IsClosed() {
		r.stop(errors.Join(nats.ErrConnectionClosed, r.Conn.LastError()))
		return false
	}
	if !r.Conn.IsConnected() || r.Conn.Stats().Reconnects != s.reconnects {
		r.Feed.Interrupted()
		return false
	}
	// A long sleep means that this process was paused, and has messages to read first.
	local := time.Now()
	slept := local.Sub(s.local)
	if s.local = local; slept >= 2*maxSleep {
		r.setTimer(s)
		return true
	}
	s.now = s.now.Add(slept)
	// So may one that was behind at its last message, whatever that said was pending.
	if quiet := local.Sub(s.heard); quiet > maxLag || s.caughtUp && quiet > r.lag {
		return r.advanceIfAtEnd(ctx, s)
	}
	s.idle = false
	r.setTimer(s)
	return true
}

// advanceIfAtEnd moves the feed on if the broker agrees that we have read all,
// and reports whether the subscription is still good. It lets go of mu meanwhile.
func (r *Runner) advanceIfAtEnd(ctx context.Context, s *source) bool {
	asked, at, probe := s.now, r.position, s.probe
	r.mu.Unlock()
	atEnd, err := true, error(nil)
	if probe.js != nil {
		atEnd, err = probe.isAtEnd(ctx, at)
	}
	r.mu.Lock()
	if r.source != s || ctx.Err() != nil {
		return false
	}
	if err != nil {
		r.Feed.Interrupted()
	}
	if s.idle = atEnd; !atEnd {
		r.timer.Reset(probeAgain)
		isGood := time.Since(s.heard) < maxLag || time.Since(s.confirmed) < maxLag
		if !isGood {
			r.unread = cmp.Or(err, s.failure, errNotDelivered)
		}
		return isGood
	}
	s.caughtUp, s.confirmed, r.lag, r.unread = true, time.Now(), 0, nil
	r.follower.join(r.Feed)
	r.Feed.SetBehind(false)
	r.check(r.Feed.Advance(asked))
	r.setTimer(s)
	return true
}

func (r *Runner) setTimer(s *source) {
	sleep := maxSleep
	if r.wakeFor = r.Feed.Next(); s.caughtUp && !r.wakeFor.IsZero() {
		sleep = min(sleep, max(r.wakeFor.Sub(s.now), time.Millisecond))
	}
	r.timer.Reset(sleep)
}

// follow sets the source's clock by a message that has only just been sent.
func (r *Runner) follow(s *source, sent time.Time) {
	s.now, s.local = sent, time.Now()
	if !r.Feed.Next().Equal(r.wakeFor) {
		r.setTimer(s)
	}
}

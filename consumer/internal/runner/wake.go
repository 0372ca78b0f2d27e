package runner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go"
)

// Time passes for the feed with each message. When none comes, that may mean that nothing was sent, or that the
// network, the broker or this process stands still, and only in the first case may nodes be taken for silent.
// So the timer never moves the feed on by itself: it has the broker asked whether all was read.
const (
	// maxSleep bounds the wait between two looks at the clock and the connection.
	maxSleep = time.Second
	// pauseFrom is how long a sleep must have been for this process to have been paused.
	pauseFrom = 2 * maxSleep
	// probeAgain is the wait for messages that the broker says are on their way.
	probeAgain = 50 * time.Millisecond
)

var errNotDelivered = errors.New("the broker has messages for this consumer, and sends none")

// waking is what to do when the timer fires.
type waking int

const (
	// readFirst leaves the broker's time as it was: the process was paused, and has messages waiting.
	readFirst waking = iota
	// sleepOn trusts that messages are still coming.
	sleepOn
	// askBroker finds out whether the quiet is the end of the stream.
	askBroker
)

// decideWaking takes how long the runner slept, how long ago its last message came, and how old that was.
func decideWaking(slept, quiet, lag time.Duration, isCaughtUp bool) waking {
	switch {
	case slept >= pauseFrom:
		return readFirst
	// If the last message was old, newer ones have been stored since it said that none was pending.
	case quiet > maxLag, isCaughtUp && quiet > lag:
		return askBroker
	}
	return sleepOn
}

// idling is what to do once the broker has been asked.
type idling int

const (
	advance idling = iota
	askAgain
	resubscribe
)

// decideIdling takes the broker's answer, and how long ago a message or an earlier answer last showed the subscription to work.
func decideIdling(isAtEnd bool, sinceMessage, sinceConfirmed time.Duration) idling {
	switch {
	case isAtEnd:
		return advance
	case min(sinceMessage, sinceConfirmed) < maxLag:
		return askAgain
	}
	return resubscribe
}

// sleepFor returns how long to wait for something that is due at a time, or at none if that is zero.
func sleepFor(due, now time.Time, isCaughtUp bool) time.Duration {
	if due.IsZero() || !isCaughtUp {
		return maxSleep
	}
	return min(maxSleep, max(due.Sub(now), time.Millisecond))
}

// wake acts on the timer, and reports whether the subscription is still good.
func (r *Runner) wake(ctx context.Context) bool {
	r.Lock.Lock()
	defer r.Lock.Unlock()
	s := r.subscription
	switch {
	case s == nil || r.Unwritten() > maxUnwritten:
		return false
	case r.Conn.IsClosed():
		r.check(errors.Join(nats.ErrConnectionClosed, r.Conn.LastError()))
		return false
	case !r.Conn.IsConnected() || r.Conn.Stats().Reconnects != s.reconnects:
		r.Feed.Interrupted()
		return false
	}
	local := time.Now()
	slept := local.Sub(s.clock.local)
	s.clock.local = local
	switch decideWaking(slept, local.Sub(s.clock.heard), r.lag, s.isCaughtUp) {
	case askBroker:
		s.clock.now = s.clock.now.Add(slept)
		return r.idle(ctx, s)
	case sleepOn:
		s.clock.now = s.clock.now.Add(slept)
		s.clock.isWaiting = false
	}
	r.setTimer(s)
	return true
}

// idle moves the feed on if the broker agrees that all was read, and reports
// whether the subscription is still good. It lets go of the lock while it asks.
func (r *Runner) idle(ctx context.Context, s *subscription) bool {
	asked, at, probe := s.clock.now, r.position, s.probe
	r.Lock.Unlock()
	isAtEnd, err := probe.isAtEnd(ctx, at)
	r.Lock.Lock()
	if r.subscription != s || ctx.Err() != nil {
		return false
	}
	if err != nil {
		r.Feed.Interrupted()
	}
	s.clock.isWaiting = isAtEnd
	switch decideIdling(isAtEnd, time.Since(s.clock.heard), time.Since(s.confirmedAt)) {
	case resubscribe:
		r.readErr = cmp.Or(err, s.clientErr, errNotDelivered)
		return false
	case askAgain:
		r.timer.Reset(probeAgain)
		return true
	}
	s.isCaughtUp, s.confirmedAt = true, time.Now()
	r.lag, r.readErr = 0, nil
	r.Follower.join()
	r.Feed.SetBehind(false)
	r.check(r.Feed.Advance(asked))
	r.setTimer(s)
	return true
}

func (r *Runner) setTimer(s *subscription) {
	r.timerSetFor = r.Feed.Next()
	r.timer.Reset(sleepFor(r.timerSetFor, s.clock.now, s.isCaughtUp))
}

// setClock takes the broker's time from a message that has only just been sent.
func (r *Runner) setClock(s *subscription, sent time.Time) {
	s.clock.now, s.clock.local = sent, time.Now()
	if !r.Feed.Next().Equal(r.timerSetFor) {
		r.setTimer(s)
	}
}

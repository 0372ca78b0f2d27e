package publisher

import (
	"context"
	"iter"
	"time"
)

// schedule yields now, and then each wall-clock multiple of the interval as it
// comes. It never waits much more than an interval, however the clock is set.
func schedule(ctx context.Context, interval time.Duration, wall func() time.Time) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		timer := time.NewTimer(interval)
		defer timer.Stop()
		for at := wall(); ctx.Err() == nil; {
			began := time.Now()
			if !yield(at) {
				return
			}
			// Two ticks close together would give rates that are mostly noise.
			now, rest := wall(), max(0, interval/4-time.Since(began))
			timer.Reset(multipleBefore(now.Add(rest), interval).Add(interval).Sub(now))
			select {
			case <-ctx.Done():
			case <-timer.C:
				// The wall clock may be slewed a little against the timer's.
				at = multipleBefore(wall().Add(interval/100), interval)
			}
		}
	}
}

// multipleBefore counts from 1970, where Time.Truncate counts from the year 1.
func multipleBefore(t time.Time, interval time.Duration) time.Time {
	us := t.UnixMicro()
	return time.UnixMicro(us - us%interval.Microseconds())
}

// maxRest bounds how long a stop waits for its last tick.
const maxRest = 250 * time.Millisecond

// restBeforeLast returns how long to wait before the last tick, given the time since the
// tick before it. The kernel counts CPU time in steps of up to 10 ms, so a rate over much less than that would be impossible.
func restBeforeLast(interval, sinceTick time.Duration) time.Duration {
	return max(0, min(interval, maxRest)-sinceTick)
}

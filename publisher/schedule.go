package publisher

import (
	"context"
	"iter"
	"time"
)

// schedule yields now, and then each wall-clock multiple of the interval as it
// comes. It never waits much more than an interval, however the clock is set.
func schedule(ctx context.Context, interval time.Duration) iter.Seq[time.Time] {
	return func(yield func(time.Time) bool) {
		timer := time.NewTimer(interval)
		defer timer.Stop()
		for at := time.Now(); ctx.Err() == nil; {
			began := time.Now()
			if !yield(at) {
				return
			}
			// Two ticks close together would give rates that are mostly noise.
			rest := max(0, interval/4-time.Since(began))
			timer.Reset(time.Until(multipleBefore(time.Now().Add(rest), interval).Add(interval)))
			select {
			case <-ctx.Done():
			case <-timer.C:
				// The wall clock may be slewed a little against the timer's.
				at = multipleBefore(time.Now().Add(interval/100), interval)
			}
		}
	}
}

// multipleBefore counts from 1970, where Time.Truncate counts from the year 1.
func multipleBefore(t time.Time, interval time.Duration) time.Time {
	us := t.UnixMicro()
	return time.UnixMicro(us - us%interval.Microseconds())
}

package consumer

import (
	"context"
	"time"
)

const (
	lullLength  = 50 * time.Millisecond
	maxLullWait = 1500 * time.Millisecond
)

// awaitLull returns when ticks have just stopped coming. Nodes tick together,
// and a checkpoint of a large fleet would hold up their alerts if it met them.
func (r *Runner) awaitLull(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, maxLullWait)
	defer cancel()
	ticks := func() (count int64) {
		r.Do(func() { count = r.Feed.stats.Ticks })
		return count
	}
	first := ticks()
	for last := first; ; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(lullLength):
		}
		now := ticks()
		if now == last && now > first {
			return
		}
		last = now
	}
}

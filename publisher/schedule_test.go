package publisher

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestSteppedClockNeitherStallsNorRushesTheTicks(t *testing.T) {
	for _, step := range []time.Duration{time.Hour, -time.Hour, time.Hour + 900*time.Millisecond, -time.Hour - 100*time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			start := time.Now()
			wall := func() time.Time {
				if time.Since(start) > 2500*time.Millisecond {
					return time.Now().Add(step)
				}
				return time.Now()
			}
			var previous time.Time
			for at := range schedule(t.Context(), time.Second, wall) {
				if waited := time.Since(previous); !previous.IsZero() && (waited < time.Second/4 || waited > 5*time.Second/4) {
					t.Errorf("stepped by %v, a tick came after %v", step, waited)
				}
				if previous = time.Now(); time.Since(start) > 6*time.Second {
					if !at.Equal(wall()) {
						t.Errorf("stepped by %v, the tick for %v came at %v", step, at, wall())
					}
					break
				}
			}
		})
	}
}

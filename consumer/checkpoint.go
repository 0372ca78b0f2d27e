package consumer

import (
	"context"
	"log/slog"
	"os"
	"time"

	"golang.org/x/time/rate"
)

const (
	checkpointVersion = 1
	saveEvery         = 30 * time.Second
	maxStill          = 2 * time.Minute
)

// position is the last message that was taken from the stream. A stream can
// use a sequence number again, so the time confirms it.
type position struct {
	Time time.Time `msgpack:"time"`
	Seq  uint64    `msgpack:"seq"`
	// Exact is false if no such message was taken, and reading starts at Time.
	Exact bool `msgpack:"exact"`
}

type checkpoint struct {
	Position position `msgpack:"position"`
	Feed     []byte   `msgpack:"feed"`
}

// keepHouse does what needs no broker: checkpoints, rotation, retries and the pulse.
func (r *Runner) keepHouse(ctx context.Context, hangups <-chan os.Signal) {
	beat, warnings := r.Monitor.Pulse("the consumer", maxStill), rate.Sometimes{Interval: time.Minute}
	turns := time.NewTicker(maxSleep)
	defer turns.Stop()
	for plan := (schedule{saved: time.Now()}); ; beat() {
		hangup := false
		select {
		case <-ctx.Done():
			return
		case <-hangups:
			hangup = true
		case <-r.hurry:
			plan.wanted = true
		case <-turns.C:
		}
		due := plan.isDue(time.Now())
		if due && !hangup && !plan.isUrgent() {
			r.awaitLull(ctx)
		}
		r.Do(func() {
			if ctx.Err() != nil {
				return
			}
			if hangup {
				_ = r.Outputs.Reopen() // saving meets the same error
				r.Feed.reload()
			}
			if hangup || r.unsaved != nil || r.Outputs.Backlog() > 0 || due {
				began := time.Now()
				if r.unsaved = r.Outputs.Flush(); r.unsaved == nil {
					r.unsaved = r.save(false)
				}
				plan = schedule{saved: began, took: time.Since(began)}
			}
			if r.unsaved != nil {
				warnings.Do(func() { slog.Warn("cannot write the output or the state; trying again", "error", r.unsaved) })
			}
		})
	}
}

func (r *Runner) restore() error {
	if len(r.Outputs.State()) == 0 {
		return nil
	}
	var saved checkpoint
	if err := UnmarshalState(r.Outputs.State(), checkpointVersion, &saved); err != nil {
		return err
	}
	r.position, r.restored = saved.Position, true
	return r.Feed.Restore(saved.Feed)
}

func (r *Runner) state() ([]byte, error) {
	feed, err := r.Feed.Save()
	if err != nil {
		return nil, err
	}
	return marshalSized(checkpointVersion, &checkpoint{Position: r.position, Feed: feed}, len(feed)+1024)
}

func (r *Runner) save(final bool) error {
	state, err := r.state()
	if err != nil {
		return err
	}
	return r.Outputs.Commit(state, final)
}

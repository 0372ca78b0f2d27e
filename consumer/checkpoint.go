package consumer

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/consumer/output"
)

const (
	saveEvery = 30 * time.Second
	maxStill  = 2 * time.Minute
)

// position is the last message that was taken from the stream. A stream can
// use a sequence number again, so the time confirms it.
type position struct {
	Time time.Time
	Seq  uint64
	// Exact is false if no such message was taken, and reading starts at Time.
	Exact bool
}

func (p position) isAfter(other position) bool {
	return p.Time.After(other.Time) || p.Time.Equal(other.Time) && p.Seq > other.Seq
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
				_ = r.eachSet((*output.Set).Reopen) // saving meets the same error
				r.Feed.reload()
			}
			if hangup || r.unsaved != nil || r.unwritten() > 0 || due {
				began := time.Now()
				r.unsaved = r.eachSet((*output.Set).Flush)
				if r.unsaved == nil {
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

// eachSet acts on the runner's outputs, and on its follower's.
func (r *Runner) eachSet(act func(*output.Set) error) error {
	if r.follower == nil {
		return act(r.Outputs)
	}
	return errors.Join(act(r.Outputs), act(r.follower.outputs))
}

// unwritten returns how many bytes of output wait for the disk.
func (r *Runner) unwritten() int {
	if r.follower == nil {
		return r.Outputs.Backlog()
	}
	return r.Outputs.Backlog() + r.follower.outputs.Backlog()
}

func (r *Runner) restore() error {
	if err := r.follower.restore(); err != nil {
		return r.follower.outputs.Damaged(err)
	}
	if len(r.Outputs.State()) == 0 {
		return nil
	}
	saved, err := checkpointFormat.Unmarshal(r.Outputs.State())
	if err == nil {
		err = r.Feed.Restore(saved.Feed)
	}
	if err != nil {
		return r.Outputs.Damaged(err)
	}
	r.position, r.restored = position(saved.Position), true
	return nil
}

func (r *Runner) state() ([]byte, error) {
	feed, err := r.Feed.Save()
	if err != nil {
		return nil, err
	}
	return checkpointFormat.Append(make([]byte, 0, len(feed)+1024), &savedCheckpoint{Position: savedPosition(r.position), Feed: feed})
}

// save commits the follower first. If a crash comes between the two, it is ahead, and waits; behind, it would miss ticks.
func (r *Runner) save(final bool) error {
	if err := r.follower.save(r.position, final); err != nil {
		return err
	}
	state, err := r.state()
	if err != nil {
		return err
	}
	return r.Outputs.Commit(state, final)
}

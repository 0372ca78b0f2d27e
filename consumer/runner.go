package consumer

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/consumer/output"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/health"
)

// WholeStream is the [Runner.Back] that starts at the stream's first message.
const WholeStream = 50 * 365 * 24 * time.Hour

// maxUnwritten is how much output may wait for the disk before reading stops.
const maxUnwritten = 16 << 20

// Runner feeds a [Feed] from NATS and the clock. Only Conn and Feed are needed.
type Runner struct {
	// Name tells this consumer from the others on its host. A viewer has none.
	Name    string
	Conn    *nats.Conn
	Streams bus.Streams
	Feed    *Feed
	// Outputs keeps the state and the files, and Run closes it. A viewer has
	// none: it saves nothing, makes no stream, and leaves SIGHUP alone.
	Outputs *output.Set
	// Back is how long ago a start with no saved state begins.
	Back time.Duration
	// Nodes is the part of the fleet to consume, or empty for all.
	Nodes   []string
	Monitor *health.Monitor

	// Messages are handled on the subscription's own goroutine, under mu.
	mu       sync.Mutex
	position position
	follower *follower // nil in most programs
	restored bool      // and not yet subscribed
	source   *source   // nil while there is no subscription
	timer    *time.Timer
	wakeFor  time.Time // the Feed.Next that the timer is set for
	lag      time.Duration
	unread   error // why the stream cannot be read
	unsaved  error // why the last write to the disk failed
	fail     context.CancelCauseFunc
	hurry    chan struct{} // see Env.SaveSoon
}

// Do calls f between two messages, so another goroutine can read the machines.
func (r *Runner) Do(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// Run restores the feed, waits for the server, and consumes until ctx ends or
// a machine fails. It saves the state as it goes, and before it returns.
func (r *Runner) Run(ctx context.Context) error {
	hangups, keeps := make(chan os.Signal, 1), r.Outputs != nil
	if keeps {
		signal.Notify(hangups, syscall.SIGHUP)
		defer signal.Stop(hangups)
	} else {
		r.Outputs = new(output.Set)
		r.Streams = bus.FindOnly()
	}
	defer r.Outputs.Close()
	defer r.follower.close()
	var err error
	r.Do(func() { err = r.restore() })
	if err != nil {
		return err
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r.fail, r.timer = fail, time.NewTimer(maxSleep)
	defer r.timer.Stop()
	r.register()
	defer r.reportStatus(ctx)()
	r.Monitor.Ready()

	var chores sync.WaitGroup
	if keeps {
		chores.Go(func() { r.keepHouse(running, hangups) })
	}
	warnings := rate.Sometimes{Interval: warnEvery}
	for running.Err() == nil {
		if err := r.consume(running); err != nil && running.Err() == nil {
			r.Do(func() { r.unread = err })
			warnings.Do(func() { slog.Warn("cannot read the stream; trying again", "error", err) })
			select {
			case <-running.Done():
			case <-time.After(maxSleep):
			}
		}
	}
	chores.Wait()
	if cause := context.Cause(running); ctx.Err() == nil || !errors.Is(cause, context.Cause(ctx)) {
		// The state on disk is from before the output that failed, so a restart makes it again.
		return cause
	}
	if keeps {
		r.Do(func() {
			err = errors.Join(r.Feed.finish(), r.follower.finish(r.Feed.clock))
			if err == nil {
				err = r.save(true)
			}
		})
	}
	return err
}

// consume runs one subscription, which lasts as long as its connection to the server.
func (r *Runner) consume(ctx context.Context) error {
	var blocked bool
	r.Do(func() { blocked = r.unwritten() > maxUnwritten })
	if blocked {
		return errors.New("too much output waits for the disk")
	}
	stop, err := r.subscribe(ctx)
	if err != nil {
		return err
	}
	defer stop()
	for {
		select {
		case <-ctx.Done():
		case <-r.timer.C:
		}
		isGood := ctx.Err() == nil && r.wake(ctx)
		if ctx.Err() != nil && r.Name != "" {
			r.drain(ctx)
		}
		if !isGood {
			r.Do(func() { err = r.unread })
			return err
		}
	}
}

func (r *Runner) check(err error) {
	if err := r.Feed.unlessSkipped(err); err != nil {
		r.stop(err)
	}
}

func (r *Runner) stop(err error) {
	r.source = nil
	r.fail(err)
}

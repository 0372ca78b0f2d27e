package consumer

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go"
	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/internal/bus"
)

const (
	checkpointVersion = 1
	saveEvery         = 30 * time.Second
	// maxSleep bounds the wait between two looks at the clock and the connection.
	maxSleep = time.Second
)

// Runner feeds a [Feed] from NATS and the clock, and keeps its state on disk.
type Runner struct {
	Conn    *nats.Conn
	Streams bus.Streams
	Feed    *Feed
	// Dir is the folder for the state, which the caller has locked.
	Dir string

	// Messages are handled on the subscription's own goroutine, under mu.
	mu       sync.Mutex
	position position
	source   *source // nil while there is no subscription
	timer    *time.Timer
	wakeFor  time.Time // the Feed.Next that the timer is set for
	fail     context.CancelCauseFunc
	warnings rate.Sometimes
}

// position is the last message that was taken from the stream. A stream can
// use a sequence number again, so the time leads.
type position struct {
	Time time.Time `msgpack:"time"`
	Seq  uint64    `msgpack:"seq"`
}

type checkpoint struct {
	Position position `msgpack:"position"`
	Feed     []byte   `msgpack:"feed"`
}

// Run restores the feed, waits for the server, and consumes until ctx ends or
// a machine fails. It saves the state as it goes, and before it returns.
func (r *Runner) Run(ctx context.Context) error {
	if err := r.restore(); err != nil {
		return fmt.Errorf("cannot restore %s (remove it to start afresh): %w", r.path(), err)
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r.fail, r.timer, r.warnings.Interval = fail, time.NewTimer(maxSleep), 10*time.Second
	defer r.timer.Stop()

	for running.Err() == nil {
		if err := r.consume(running); err != nil && running.Err() == nil {
			r.warnings.Do(func() { slog.Warn("cannot read the stream; trying again", "error", err) })
			select {
			case <-running.Done():
			case <-time.After(maxSleep):
			}
		}
	}
	if ctx.Err() != nil {
		return r.save()
	}
	// The state on disk is from before the output that failed, so a restart makes it again.
	return context.Cause(running)
}

// consume runs one subscription, which lasts as long as its connection to the server.
func (r *Runner) consume(ctx context.Context) error {
	stop, err := r.subscribe(ctx)
	if err != nil {
		return err
	}
	defer stop()
	saves := time.NewTicker(saveEvery)
	defer saves.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-saves.C:
			if err := r.save(); err != nil {
				slog.Warn("cannot save the state", "error", err)
			}
		case <-r.timer.C:
			if !r.wake() {
				return nil
			}
		}
	}
}

// wake moves the feed on by the clock, and reports whether the subscription is still good.
func (r *Runner) wake() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.source
	if s == nil {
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
	if slept := local.Sub(s.local); slept < 2*maxSleep {
		s.now = s.now.Add(slept)
		if s.caughtUp {
			r.check(r.Feed.Advance(s.now))
		}
	}
	s.local = local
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

func (r *Runner) check(err error) {
	switch {
	case errors.Is(err, ErrSkipped):
		r.warnings.Do(func() { slog.Warn("bad input", "error", err, "skipped", r.Feed.Stats().Skipped) })
	case err != nil:
		r.stop(err)
	}
}

func (r *Runner) stop(err error) {
	r.source = nil
	r.fail(err)
}

func (r *Runner) path() string { return filepath.Join(r.Dir, "state.msgpack") }

func (r *Runner) restore() error {
	data, err := os.ReadFile(r.path())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var saved checkpoint
	if err := UnmarshalState(data, checkpointVersion, &saved); err != nil {
		return err
	}
	r.position = saved.Position
	r.Feed.Interrupted()
	return r.Feed.Restore(saved.Feed)
}

func (r *Runner) save() error {
	r.mu.Lock()
	feed, err := r.Feed.Save()
	saved := checkpoint{Position: r.position, Feed: feed}
	r.mu.Unlock()
	if err != nil {
		return err
	}
	data, err := MarshalState(checkpointVersion, &saved)
	if err != nil {
		return err
	}
	return renameio.WriteFile(r.path(), data, 0o600)
}

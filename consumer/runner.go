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
	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/health"
)

// WholeStream is the [Runner.Back] that starts at the stream's first message.
const WholeStream = 50 * 365 * 24 * time.Hour

const (
	checkpointVersion = 1
	saveEvery         = 30 * time.Second
	// maxSleep bounds the wait between two looks at the clock and the connection.
	maxSleep = time.Second
	// probeAgain is the wait for messages that the broker says are on their way.
	probeAgain = 50 * time.Millisecond
	// maxUnwritten is how much output may wait for the disk before reading stops.
	maxUnwritten = 16 << 20
	maxStill     = 2 * time.Minute
)

// Runner feeds a [Feed] from NATS and the clock. Only Conn and Feed are needed.
type Runner struct {
	Conn    *nats.Conn
	Streams bus.Streams
	Feed    *Feed
	// Outputs keeps the state and the files, and Run closes it. A viewer has
	// none: it saves nothing, and leaves SIGHUP alone.
	Outputs *output.Set
	// Back is how long ago a start with no saved state begins.
	Back time.Duration
	// Nodes is the part of the fleet to consume, or empty for all.
	Nodes   []string
	Monitor *health.Monitor

	// Messages are handled on the subscription's own goroutine, under mu.
	mu       sync.Mutex
	position position
	restored bool    // and not yet subscribed
	source   *source // nil while there is no subscription
	timer    *time.Timer
	wakeFor  time.Time // the Feed.Next that the timer is set for
	lag      time.Duration
	unsaved  error // why the last write to the disk failed
	fail     context.CancelCauseFunc
	hurry    chan struct{} // see Env.SaveSoon
}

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
	}
	defer r.Outputs.Close()
	var err error
	if r.Do(func() { err = r.restore() }); err != nil {
		return r.Outputs.Damaged(err)
	}
	running, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	r.fail, r.timer = fail, time.NewTimer(maxSleep)
	defer r.timer.Stop()
	r.register()
	r.Monitor.Ready()

	var chores sync.WaitGroup
	if keeps {
		chores.Go(func() { r.keepHouse(running, hangups) })
	}
	warnings := rate.Sometimes{Interval: warnEvery}
	for running.Err() == nil {
		if err := r.consume(running); err != nil && running.Err() == nil {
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
			if err = r.Feed.finish(); err == nil {
				err = r.save(true)
			}
		})
	}
	return err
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

// consume runs one subscription, which lasts as long as its connection to the server.
func (r *Runner) consume(ctx context.Context) error {
	var blocked bool
	if r.Do(func() { blocked = r.Outputs.Backlog() > maxUnwritten }); blocked {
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
			return nil
		case <-r.timer.C:
			if !r.wake(ctx) {
				return nil
			}
		}
	}
}

// wake moves the feed on by the clock, and reports whether the subscription is still good.
func (r *Runner) wake(ctx context.Context) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := r.source
	if s == nil || r.Outputs.Backlog() > maxUnwritten {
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
		return time.Since(s.heard) < maxLag || time.Since(s.confirmed) < maxLag
	}
	s.caughtUp, s.confirmed, r.lag = true, time.Now(), 0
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

func (r *Runner) check(err error) {
	if err := r.Feed.unlessSkipped(err); err != nil {
		r.stop(err)
	}
}

func (r *Runner) stop(err error) {
	r.source = nil
	r.fail(err)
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
	return MarshalState(checkpointVersion, &checkpoint{Position: r.position, Feed: feed})
}

func (r *Runner) save(final bool) error {
	state, err := r.state()
	if err != nil {
		return err
	}
	return r.Outputs.Commit(state, final)
}

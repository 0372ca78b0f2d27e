package consumer

import (
	"context"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/consumer/internal/runner"
	"github.com/usagebus/usagebus/internal/platform/bus"
)

// WholeStream is the [Runner.Back] that starts at the stream's first message.
const WholeStream = 50 * 365 * 24 * time.Hour

// StatusInterval is the time between two statuses of a program.
const StatusInterval = runner.StatusInterval

// Runner feeds a viewer from NATS and the clock. It saves nothing and makes no stream. Only Conn and Feed are needed.
type Runner struct {
	Conn *nats.Conn
	Feed *Feed
	// Back is how long ago reading begins.
	Back time.Duration
	// Nodes is the part of the fleet to consume, or empty for all.
	Nodes   []string
	Monitor Monitor

	mu sync.Mutex
}

// Do calls f between two messages, so another goroutine can read the machines.
func (r *Runner) Do(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	f()
}

// Run waits for the server, and consumes until ctx ends or a machine fails.
func (r *Runner) Run(ctx context.Context) error {
	return run(ctx, r.Feed, r.Monitor, &runner.Runner{
		Conn: r.Conn, Feed: drive(r.Feed), Lock: &r.mu, Back: r.Back, Nodes: r.Nodes,
		FindStreams: func(ctx context.Context) error { return bus.FindOnly().Ensure(ctx, r.Conn) },
	})
}

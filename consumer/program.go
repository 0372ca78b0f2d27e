package consumer

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/consumer/output"
	"github.com/usagebus/usagebus/internal/daemon"
	"github.com/usagebus/usagebus/internal/health"
	"github.com/usagebus/usagebus/internal/when"
)

// Flags are those that all consumer programs have.
type Flags struct {
	Nodes  []string     `placeholder:"NODE" help:"Consume only these nodes' messages."`
	Replay when.Flags   `embed:"" group:"Replay a period of the stream, and end"`
	Daemon daemon.Flags `embed:""`
}

// Program is what is particular to one consumer program.
type Program struct {
	// Name is the default instance.
	Name string
	// FromStart makes a first start read all that the stream holds.
	FromStart bool
	// Build makes the machines and opens their outputs.
	Build func(*Env) ([]Machine, error)
}

// Env is what a program builds its machines with.
type Env struct {
	// Outputs opens files that stay in step with the saved state.
	Outputs *output.Set
	// Replay says that nothing live may be touched. Then Conn and Monitor are nil, and Dir is empty.
	Replay  bool
	Conn    *nats.Conn
	Monitor *health.Monitor
	// Dir is the instance's locked folder.
	Dir string
	// Nodes is the part of the fleet that is consumed, or empty for all.
	Nodes []string

	hurry chan struct{}
}

// SaveSoon asks for an early checkpoint, and does not wait. It is for a result that a
// crash could not make again: one of the clock alone, or any without JetStream.
func (e *Env) SaveSoon() {
	select {
	case e.hurry <- struct{}{}:
	default:
	}
}

// Reloader is a [Machine] that reads its settings again on SIGHUP, between two messages.
type Reloader interface{ Reload() }

// Finisher is a [Machine] with something to write when a replay ends, or the program is stopped.
type Finisher interface{ Finish(Clock) error }

// Run runs a program: live until ctx ends or, with --since or --until, as a replay.
func (f Flags) Run(ctx context.Context, p Program) error {
	if slices.Contains(f.Nodes, "") {
		return errors.New("--nodes has an empty name")
	}
	period, err := f.Replay.Period(time.Now())
	if err != nil {
		return err
	}
	if f.Replay.Given() {
		return f.replay(ctx, p, period)
	}
	d, err := f.Daemon.Start(ctx, p.Name)
	if err != nil {
		return err
	}
	defer d.Close()
	runner, err := p.Runner(d, f.Nodes)
	if err != nil {
		return err
	}
	return runner.Run(ctx)
}

// Runner builds the program on a daemon that has started.
func (p Program) Runner(d *daemon.Daemon, nodes []string) (*Runner, error) {
	outputs, err := output.Load(d.Dir)
	if err != nil {
		return nil, err
	}
	hurry := make(chan struct{}, 1)
	machines, err := p.Build(&Env{Outputs: outputs, Conn: d.Conn, Monitor: d.Monitor, Dir: d.Dir, Nodes: nodes, hurry: hurry})
	if err != nil {
		outputs.Close()
		return nil, err
	}
	r := &Runner{Name: filepath.Base(d.Dir), Conn: d.Conn, Streams: d.Streams, Feed: NewFeed(machines...), Outputs: outputs, Nodes: nodes, Monitor: d.Monitor, hurry: hurry}
	if p.FromStart {
		r.Back = WholeStream
	}
	return r, nil
}

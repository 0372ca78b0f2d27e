package consumer

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/consumer/output"
	"github.com/usagebus/usagebus/internal/platform/daemon"
	"github.com/usagebus/usagebus/internal/platform/health"
	"github.com/usagebus/usagebus/internal/text/when"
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
	// Dir, if set, keeps the checkpoint in place of the instance's folder, so that it stays with the output
	// whichever program writes that. The caller has locked it.
	Dir string
	// Adopts, if set, says whether Dir may go on from the instance's checkpoint, which was saved at the given time, if it has none of its own.
	Adopts func(saved time.Time) bool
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
	instance, err := output.Load(d.Dir)
	if err != nil {
		return nil, err
	}
	r, err := p.runner(d, nodes, instance)
	if err == nil && r.Outputs.IsAdopted() {
		r.Outputs.Succeed(instance)
	}
	return r, err
}

// RunnerWith is [Program.Runner] for a program with a Dir, and a second one that is fed from the same
// subscription and history. The second keeps its state in the instance's folder.
func (p Program) RunnerWith(d *daemon.Daemon, second Program) (*Runner, error) {
	instance, err := output.Load(d.Dir)
	if err != nil {
		return nil, err
	}
	r, err := p.runner(d, nil, instance)
	if err != nil {
		return nil, err
	}
	machines, err := second.Build(r.env(d, instance))
	if err != nil {
		instance.Close()
		r.Outputs.Close()
		return nil, err
	}
	r.follower = &follower{machines: machines, outputs: instance}
	return r, nil
}

func (p Program) runner(d *daemon.Daemon, nodes []string, instance *output.Set) (*Runner, error) {
	outputs, err := p.load(instance)
	if err != nil {
		return nil, err
	}
	r := &Runner{
		Name: filepath.Base(d.Dir), Conn: d.Conn, Streams: d.Streams, Outputs: outputs, Nodes: nodes, Monitor: d.Monitor,
		hurry: make(chan struct{}, 1),
	}
	if p.FromStart {
		r.Back = WholeStream
	}
	machines, err := p.Build(r.env(d, outputs))
	if err != nil {
		outputs.Close()
		return nil, err
	}
	r.Feed = NewFeed(machines...)
	return r, nil
}

// load returns the program's checkpoint.
func (p Program) load(instance *output.Set) (*output.Set, error) {
	if p.Dir == "" {
		return instance, nil
	}
	own, err := output.Load(p.Dir)
	if err != nil || len(own.State()) > 0 || p.Adopts == nil {
		return own, err
	}
	saved, err := checkpointFormat.Unmarshal(instance.State())
	if err == nil && !saved.Follows && p.Adopts(saved.Position.Time) {
		own.Adopt(instance)
	}
	return own, nil
}

func (r *Runner) env(d *daemon.Daemon, outputs *output.Set) *Env {
	return &Env{Outputs: outputs, Conn: d.Conn, Monitor: d.Monitor, Dir: d.Dir, Nodes: r.Nodes, hurry: r.hurry}
}

// Package daemon starts what each long-running program needs: its own folder, a connection, and its health.
package daemon

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/internal/platform/health"
)

// Flags are those that all daemons have.
type Flags struct {
	Instance string       `placeholder:"NAME" help:"This program's subfolder of the data folder (the program's name; a publisher finds its own)."`
	Health   health.Flags `embed:""`
	Bus      bus.Flags    `embed:""`
	Streams  bus.Streams  `embed:""`
}

// Daemon is one running instance.
type Daemon struct {
	// Dir is its locked folder.
	Dir     string
	Conn    *nats.Conn
	Streams bus.Streams
	Monitor *health.Monitor

	lock io.Closer
}

// Start starts a program's first daemon. Its instance is the one given, unless the flags name another.
func (f Flags) Start(ctx context.Context, instance string, options ...nats.Option) (*Daemon, error) {
	chosen := cmp.Or(f.Instance, instance)
	err := cli.CheckInstance(chosen, instance)
	if err != nil {
		return nil, err
	}
	locked, err := f.Bus.Lock(chosen)
	if err != nil {
		return nil, err
	}
	d, err := f.Connect(ctx, chosen, locked.Dir, locked, options...)
	if err != nil {
		return nil, err
	}
	return f.Lead(ctx, d)
}

// Connect starts a daemon with no monitor, in a folder that the caller has locked. The daemon takes the lock over.
func (f Flags) Connect(ctx context.Context, name, dir string, lock io.Closer, options ...nats.Option) (*Daemon, error) {
	conn, err := f.Bus.Connect(ctx, name, options...)
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &Daemon{Dir: dir, Conn: conn, Streams: f.Streams, lock: lock}, nil
}

// Lead makes a daemon the program's first, which has the monitor. It closes the daemon if it cannot.
func (f Flags) Lead(ctx context.Context, d *Daemon) (*Daemon, error) {
	RelaxTimers()
	monitor, err := f.Health.Start(ctx)
	if err != nil {
		d.Close()
		return nil, err
	}
	d.Monitor = monitor
	d.Monitor.Check(d.connected)
	return d, nil
}

// MakeStreams makes the streams that are missing.
func (d *Daemon) MakeStreams(ctx context.Context) error { return d.Streams.Ensure(ctx, d.Conn) }

func (d *Daemon) connected() error {
	if !d.Conn.IsConnected() {
		return errors.New("not connected to the broker")
	}
	return nil
}

// Close ends the connection and frees the instance.
func (d *Daemon) Close() {
	d.Conn.Close()
	_ = d.lock.Close() // the kernel drops the lock in any case
}

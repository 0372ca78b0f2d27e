// Package daemon starts what each long-running program needs: its own folder, a connection, and its health.
package daemon

import (
	"cmp"
	"context"
	"errors"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/internal/health"
)

// Flags are those that all daemons have.
type Flags struct {
	Instance string       `placeholder:"NAME" help:"This program's subfolder of the data folder (the program's name; for a publisher, its node)."`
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

	instance *cli.Instance
}

// Start starts a program that is one daemon. Its instance is the one given, unless the flags name another.
func (f Flags) Start(ctx context.Context, instance string, options ...nats.Option) (*Daemon, error) {
	RelaxTimers()
	d, err := f.Open(ctx, cmp.Or(f.Instance, instance), options...)
	if err != nil {
		return nil, err
	}
	if d.Monitor, err = f.Health.Start(ctx); err != nil {
		d.Close()
		return nil, err
	}
	d.Monitor.Check(d.connected)
	return d, nil
}

// Open starts one more daemon in a program, with no monitor.
func (f Flags) Open(ctx context.Context, instance string, options ...nats.Option) (*Daemon, error) {
	locked, err := f.Bus.Lock(instance)
	if err != nil {
		return nil, err
	}
	conn, err := f.Bus.Connect(ctx, instance, options...)
	if err != nil {
		return nil, errors.Join(err, locked.Close())
	}
	return &Daemon{Dir: locked.Dir, Conn: conn, Streams: f.Streams, instance: locked}, nil
}

func (d *Daemon) connected() error {
	if !d.Conn.IsConnected() {
		return errors.New("not connected to the broker")
	}
	return nil
}

// Close ends the connection and frees the instance.
func (d *Daemon) Close() {
	d.Conn.Close()
	_ = d.instance.Close() // the kernel drops the lock in any case
}

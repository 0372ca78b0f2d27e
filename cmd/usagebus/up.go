package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/consumer/tenants"
	"github.com/usagebus/usagebus/internal/broker"
	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/publisher"
)

// upInstance is the subfolder for the state of the consumers.
const upInstance = "usagebus-up"

type upCommand struct {
	Publisher publisher.Config `embed:""`
	Basis     shares.Basis     `default:"usage" enum:"usage,allocation" help:"What counts as a tenant's: usage, or allocation (the limits set on its workloads)."`
	Tenants   tenants.Flag     `embed:""`
	Broker    broker.Config    `embed:""`
	Bus       bus.Flags        `embed:""`
}

func (c *upCommand) Run(ctx context.Context) (err error) {
	if err := c.Publisher.Check(); err != nil {
		return err
	}
	tenantMap, err := c.Tenants.Load()
	if err != nil {
		return err
	}
	consumerState, err := c.Bus.Lock(upInstance)
	if err != nil {
		return err
	}
	defer consumerState.Close()
	publisherState, err := c.Bus.Lock(c.Publisher.Instance())
	if err != nil {
		return err
	}
	defer publisherState.Close()
	logPath := filepath.Join(c.Bus.DataDir.DataDir, "shares.log")
	sharesLog, err := shares.OpenFile(logPath, shares.Mesos)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, sharesLog.Close()) }()

	if c.embedsBroker() {
		embedded, err := broker.Start(ctx, c.Broker, c.Bus.DataDir)
		if err != nil {
			return err
		}
		defer embedded.Stop()
		c.Bus.Server = ""
		slog.Info("the broker is ready", "address", embedded.Address())
	}
	publisherConn, err := c.Bus.Connect(ctx, "usagebus up: publisher")
	if err != nil {
		return err
	}
	defer publisherConn.Close()
	consumerConn, err := c.Bus.Connect(ctx, "usagebus up: consumers")
	if err != nil {
		return err
	}
	defer consumerConn.Close()

	machine, err := shares.New(shares.Config{Interval: c.Publisher.Interval, Basis: c.Basis}, tenantMap,
		sharesLog, shares.NewPrinter(os.Stdout, shares.Table), shares.NewPublisher(consumerConn))
	if err != nil {
		return err
	}
	slog.Info("keeping shares", "file", logPath)
	runner := &consumer.Runner{Conn: consumerConn, Feed: consumer.NewFeed(machine), Dir: consumerState.Dir}
	return c.pump(ctx, publisherState.Dir, publisherConn, runner)
}

// embedsBroker is false if the user names a server. A shell that has evaluated
// `usagebus env` still names our own broker after it stops, and nobody else would start it.
func (c *upCommand) embedsBroker() bool {
	if c.Bus.Server == "" {
		return true
	}
	_, err := bus.EmbeddedURL(c.Bus.DataDir)
	return err != nil && broker.IsOwn(c.Bus.Server, c.Bus.DataDir)
}

// pump runs the publisher and the consumers until ctx ends or either fails. The publisher stops first.
func (c *upCommand) pump(ctx context.Context, stateDir string, conn *nats.Conn, runner *consumer.Runner) error {
	consuming, stopConsuming := context.WithCancel(context.WithoutCancel(ctx))
	defer stopConsuming()
	group, publishing := errgroup.WithContext(ctx)
	group.Go(func() error { return runner.Run(consuming) })
	group.Go(func() error {
		defer stopConsuming()
		return publisher.Run(publishing, c.Publisher, stateDir, conn)
	})
	return group.Wait()
}

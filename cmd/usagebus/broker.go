package main

import (
	"context"

	"github.com/usagebus/usagebus/internal/platform/broker"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/internal/platform/daemon"
	"github.com/usagebus/usagebus/internal/platform/health"
)

type brokerCommand struct {
	cli.DataDir
	broker.Config
	Streams bus.Streams  `embed:""`
	Health  health.Flags `embed:""`
}

func (*brokerCommand) Help() string {
	return cli.Examples(`
		# For this machine's programs
		usagebus broker
		# For a fleet, with room for six hours of 1,000 containers
		usagebus broker --listen :4222 --listen-tlscert cert.pem --listen-tlskey key.pem --stream-max-size 19GiB`)
}

func (c *brokerCommand) Run(ctx context.Context) error {
	daemon.RelaxTimers()
	daemon.KeepHeapSmall()
	monitor, err := c.Health.Start(ctx)
	if err != nil {
		return err
	}
	prepareToken(c.DataDir)
	running, err := broker.Start(ctx, c.Config, c.DataDir, c.Streams)
	if err != nil {
		return err
	}
	defer running.Stop()
	monitor.Check(running.Check)
	monitor.Gauge("broker_clients", "Open connections.", func() float64 { return float64(running.Clients()) })
	monitor.Gauge("broker_stored_bytes", "Size of the streams.", func() float64 { return float64(running.StoredBytes()) })
	monitor.Ready()
	running.LogReady()
	<-ctx.Done()
	return nil
}

// Command usagebus-shares writes each tenant's dominant share of the fleet.
package main

import (
	"context"
	"errors"
	"os"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/consumer/tenants"
	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
)

const program = "usagebus-shares"

type command struct {
	Out      string        `type:"path" placeholder:"FILE" help:"Append to this file, not to standard output. SIGHUP opens it again."`
	Format   shares.Format `default:"mesos" enum:"mesos,table,jsonl,csv" help:"Output format: ${enum}."`
	Shares   shares.Config `embed:""`
	Tenants  tenants.Flag  `embed:""`
	Instance string        `default:"usagebus-shares" help:"Name of this consumer's subfolder of the data folder."`
	Bus      bus.Flags     `embed:""`
}

func main() {
	cli.Main(program, "Writes each tenant's dominant share of the fleet, and publishes it on NATS.", new(command))
}

func (c *command) Run(ctx context.Context) (err error) {
	tenantMap, err := c.Tenants.Load()
	if err != nil {
		return err
	}
	instance, err := c.Bus.Lock(c.Instance)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, instance.Close()) }()

	var out shares.Sink = shares.NewPrinter(os.Stdout, c.Format)
	if c.Out != "" && c.Out != "-" {
		file, openErr := shares.OpenFile(c.Out, c.Format)
		if openErr != nil {
			return openErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		out = file
	}
	conn, err := c.Bus.Connect(ctx, program)
	if err != nil {
		return err
	}
	defer conn.Close()
	machine, err := shares.New(c.Shares, tenantMap, out, shares.NewPublisher(conn))
	if err != nil {
		return err
	}
	runner := consumer.Runner{Conn: conn, Feed: consumer.NewFeed(machine), Dir: instance.Dir}
	return runner.Run(ctx)
}

// Command usagebus-publisher samples this node and its containers onto NATS.
package main

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/publisher"
)

type command struct {
	Publisher publisher.Config `embed:""`
	Once      bool             `help:"Print one tick as JSON Lines and exit. Needs no broker."`
	Instance  string           `placeholder:"NAME" help:"This publisher's subfolder of the data folder (its node)."`
	Bus       bus.Flags        `embed:""`
}

func main() {
	cli.Main("usagebus-publisher", "Samples what this node and each of its containers use, and publishes it on NATS.", &command{})
}

func (c *command) Run(ctx context.Context) error {
	if c.Once {
		return publisher.Once(c.Publisher, os.Stdout)
	}
	if err := c.Publisher.Check(); err != nil {
		return err
	}
	instance, err := c.Bus.Lock(cmp.Or(c.Instance, c.Publisher.Instance()))
	if err != nil {
		return err
	}
	conn, err := c.Bus.Connect(ctx, "usagebus-publisher")
	if err == nil {
		defer conn.Close()
		err = publisher.Run(ctx, c.Publisher, instance.Dir, conn)
	}
	return errors.Join(err, instance.Close())
}

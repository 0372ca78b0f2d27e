package main

import (
	"context"
	"log/slog"

	"github.com/usagebus/usagebus/internal/broker"
	"github.com/usagebus/usagebus/internal/cli"
)

type brokerCommand struct {
	cli.DataDir
	broker.Config
}

func (c *brokerCommand) Run(ctx context.Context) error {
	running, err := broker.Start(ctx, c.Config, c.DataDir)
	if err != nil {
		return err
	}
	defer running.Stop()
	slog.Info("the broker is ready", "address", running.Address(), "data_dir", c.DataDir.DataDir)
	<-ctx.Done()
	return nil
}

//go:build linux

package main

import (
	"context"
	"os"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/internal/tool/doctor"
	"github.com/usagebus/usagebus/publisher"
)

type doctorCommand struct {
	Workload  string           `arg:"" optional:"" help:"The id, name or cgroup path of the workload to explain (the one that uses most memory)."`
	Publisher publisher.Config `embed:""`
	Bus       bus.Flags        `embed:""`
}

func (*doctorCommand) Help() string {
	return cli.Examples(`
		# What this node can measure
		usagebus doctor
		# Where the memory of the workload "web" is
		usagebus doctor web`)
}

func (c *doctorCommand) Run(ctx context.Context) error {
	return doctor.Run(ctx, os.Stdout, c.Publisher, c.Bus, c.Workload)
}

package main

import (
	"os"

	"github.com/usagebus/usagebus/internal/platform/cli"
	"github.com/usagebus/usagebus/internal/tool/launch"
)

// The copy of this program that becomes the command must not parse its flags.
func init() { launch.Gate() }

type runCommand struct{ launch.Job }

func (*runCommand) Help() string {
	return cli.Examples(`
		# A build on two cores and 1.5 GiB
		usagebus run --name build --cpus 2 --memory 1.5GiB -- make -j8`)
}

func (c *runCommand) Run() error {
	os.Exit(launch.Run(c.Job))
	return nil
}

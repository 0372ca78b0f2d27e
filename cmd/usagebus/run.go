package main

import (
	"os"

	"github.com/usagebus/usagebus/internal/launch"
)

// The copy of this program that becomes the command must not parse its flags.
func init() { launch.Gate() }

type runCommand struct{ launch.Job }

func (c *runCommand) Run() error {
	os.Exit(launch.Run(c.Job))
	return nil
}

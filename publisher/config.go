package publisher

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/usagebus/usagebus/internal/text/size"
	"github.com/usagebus/usagebus/publisher/identity"
	"github.com/usagebus/usagebus/publisher/proctree"
	"github.com/usagebus/usagebus/schema"
)

// The bounds of --interval.
const (
	minInterval = 10 * time.Millisecond
	maxInterval = time.Hour
)

// Config is what a publisher can be told.
type Config struct {
	Node       string        `default:"${hostname}" placeholder:"NAME" help:"This node's name, unique in the fleet (the host name)."`
	Interval   time.Duration `default:"1s" help:"Time between ticks."`
	MaxStale   time.Duration `default:"10s" help:"Read a file again within this time even if it can hardly have changed; 0 reads everything at every tick."`
	Rootfs     string        `default:"/" type:"path" placeholder:"DIR" help:"Where the host's proc, sys, etc, var and run are (/)."`
	OutboxSize size.Bytes    `default:"256MiB" placeholder:"SIZE" help:"Disk for ticks that the broker has not confirmed; past it, old ones are thinned out (${default})."`
	Vcores     int           `placeholder:"N" help:"The vcores that this node offers to YARN; adds cpu_milli_vcores to the samples."`

	Identity identity.Config `embed:""`
	Trees    proctree.Config `embed:""`
}

// Check says what is wrong with the configuration.
func (c Config) Check() error {
	switch {
	case c.Node == "":
		return errors.New("--node is empty: give this node a name")
	case schema.CleanName(c.Node) != c.Node:
		return fmt.Errorf("--node must be valid UTF-8 of at most %d bytes", schema.MaxNameBytes)
	case c.Interval < minInterval || c.Interval > maxInterval:
		return fmt.Errorf("--interval is %v, and must be from %v to %v", c.Interval, minInterval, maxInterval)
	case c.Vcores < 0:
		return fmt.Errorf("--vcores is %d, and cannot be negative", c.Vcores)
	case c.MaxStale < 0:
		return fmt.Errorf("--max-stale is %v, and cannot be negative", c.MaxStale)
	}
	if _, err := os.ReadDir(c.Rootfs); err != nil {
		return fmt.Errorf("--rootfs must be a folder: %w", err)
	}
	return nil
}

// Command usagebus-log keeps the usage log: who used what, and when.
package main

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/tenants"
	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/internal/platform/cli"
)

const program = "usagebus-log"

type command struct {
	Dir      string             `type:"path" placeholder:"DIR" help:"Folder of the log (usage in the data folder)."`
	Log      usagelog.Config    `embed:""`
	Keep     usagelog.Retention `embed:""`
	Tenants  tenants.Flag       `embed:""`
	Consumer consumer.Flags     `embed:""`
}

func (*command) Help() string {
	return cli.Examples(`
		# Keep 400 days in the data folder, where usagebus report looks
		usagebus-log --keep 400d
		# Make a finer log of the last hour from the stream
		usagebus-log --since 1h --window 10s --dir last-hour`)
}

func main() {
	cli.Main(program, "Writes what each workload and node used as JSON Lines, for usagebus report, jq and DuckDB.", new(command))
}

func (c *command) Run(ctx context.Context) error {
	// The file is only checked: what is stored keeps the publisher's tenant, so that reports can map it anew.
	if _, err := c.Tenants.Load(); err != nil {
		return err
	}
	dir := cmp.Or(c.Dir, filepath.Join(c.Consumer.Dir(), usagelog.DefaultDir))
	if c.Consumer.IsReplay() && (c.Dir == "" || usagelog.HasRecords(dir)) {
		return errors.New("a replay needs a --dir with no log in it, or usage would be counted twice")
	}
	log, err := usagelog.Open(dir, c.Log, c.Keep)
	if err != nil {
		return err
	}
	defer log.Close()
	return c.Consumer.Run(ctx, log.Program(ctx, program))
}

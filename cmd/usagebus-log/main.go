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
	"github.com/usagebus/usagebus/internal/cli"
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
	dir := cmp.Or(c.Dir, filepath.Join(c.Consumer.Daemon.Bus.DataDir.DataDir, usagelog.DefaultDir))
	isNew := !usagelog.HasRecords(dir)
	if c.Consumer.Replay.Given() && (c.Dir == "" || !isNew) {
		return errors.New("a replay needs a --dir with no log in it, or usage would be counted twice")
	}
	var folder *usagelog.Folder
	build := func(env *consumer.Env) (_ []consumer.Machine, err error) {
		if folder, err = usagelog.OpenFolder(dir, c.Keep, env.Outputs); err != nil {
			return nil, err
		}
		machine, err := usagelog.New(c.Log, folder)
		return []consumer.Machine{machine}, err
	}
	// With its state gone, a log that has records would count the stream twice if it began at the start.
	err := c.Consumer.Run(ctx, consumer.Program{Name: program, FromStart: isNew, Build: build})
	if folder != nil {
		folder.Wait()
	}
	return err
}

// Command bench measures the publisher and netdata on the same real containers.
// docs/performance.md gives the method.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/internal/lab"
)

// scenario is a workload, and what the publisher must reach on it.
type scenario struct {
	Name           string
	Containers     int
	BusyPercent    int
	PublisherFlags []string
	CPUTarget      float64 // netdata's CPU over ours, at least
}

var scenarios = []scenario{
	{Name: "tenth-busy", Containers: 1000, BusyPercent: 10, CPUTarget: 6},
	{Name: "all-busy", Containers: 1000, BusyPercent: 100, CPUTarget: 3},
}

type command struct {
	Only          []string      `placeholder:"NAME" help:"Run these scenarios alone."`
	Containers    int           `placeholder:"N" help:"Use this many containers. Targets hold only at a scenario's own size."`
	Warmup        time.Duration `default:"12s" help:"Time for the publisher to settle."`
	NetdataWarmup time.Duration `default:"45s" help:"Time for netdata to find every container and settle."`
	Duration      time.Duration `default:"20s" help:"Length of each measurement; keep it a multiple of the publisher's --max-stale."`
	Repeats       int           `default:"1" help:"Runs of each scenario; the table gives medians."`
	Bin           string        `default:"bin" type:"existingdir" help:"Folder of the built programs."`
	Trial         string        `hidden:"" help:"Run this scenario, in JSON, once in the present private host."`
}

func main() {
	cli.Main("bench", "Measures the publisher and netdata on the same real containers. Needs root.", new(command))
}

func (c *command) Run(ctx context.Context) error {
	if c.Trial != "" {
		return c.runTrial(ctx)
	}
	chosen, err := c.choose()
	if err != nil {
		return err
	}
	if err := c.check(); err != nil {
		return err
	}
	var rows []row
	for _, s := range chosen {
		r := row{scenario: s}
		for repeat := range c.Repeats {
			slog.Info("measuring", "scenario", s.Name, "containers", s.Containers, "run", repeat+1)
			t, err := inPrivateHost(ctx, s)
			if err != nil {
				return fmt.Errorf("%s: %w", s.Name, err)
			}
			r.trials = append(r.trials, t)
		}
		rows = append(rows, r)
	}
	return report(os.Stdout, rows)
}

func (c *command) choose() ([]scenario, error) {
	var names []string
	var chosen []scenario
	for _, s := range scenarios {
		names = append(names, s.Name)
		if c.Containers > 0 && c.Containers != s.Containers {
			s.Containers, s.CPUTarget = c.Containers, 0
		}
		if len(c.Only) == 0 || slices.Contains(c.Only, s.Name) {
			chosen = append(chosen, s)
		}
	}
	for _, name := range c.Only {
		if !slices.Contains(names, name) {
			return nil, fmt.Errorf("--only: no scenario is called %q; there are %v", name, names)
		}
	}
	return chosen, nil
}

func (c *command) check() error {
	if c.Repeats < 1 || c.Duration < 2*time.Second {
		return errors.New("--repeats must be at least 1, and --duration at least 2s")
	}
	if os.Geteuid() != 0 {
		return errors.New("needs root, to make cgroups")
	}
	for _, program := range []string{"netdata", "cc", "ip"} {
		if _, err := exec.LookPath(program); err != nil {
			return fmt.Errorf("%w (on Debian: apt-get install netdata-core gcc libc6-dev iproute2)", err)
		}
	}
	return nil
}

// inPrivateHost runs one trial in a copy of this program, on a fresh private host.
func inPrivateHost(ctx context.Context, s scenario) (trial, error) {
	var t trial
	encoded, err := json.Marshal(s)
	if err != nil {
		return t, err
	}
	cmd := lab.PrivateHost(ctx, os.Args[0], append(slices.Clone(os.Args[1:]), "--trial", string(encoded))...)
	cmd.Stdout = nil
	output, err := cmd.Output()
	if err != nil {
		return t, err
	}
	err = json.Unmarshal(output, &t)
	return t, err
}

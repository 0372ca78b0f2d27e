package main

import (
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"github.com/usagebus/usagebus/internal/lab"
)

//go:embed testdata/populate.c
var populateSource string

// trial is one run of a scenario.
type trial struct {
	FloorMS       float64
	Netdata, Ours cost
}

// runTrial leaves its containers, cgroups and /run for the private host to clean up.
func (c *command) runTrial(ctx context.Context) (err error) {
	if !lab.InPrivateHost() {
		return errors.New("--trial runs only in a private host")
	}
	var s scenario
	if err := json.Unmarshal([]byte(c.Trial), &s); err != nil {
		return err
	}
	if err := populate(ctx, s); err != nil {
		return fmt.Errorf("cannot make the containers: %w", err)
	}
	var t trial
	if t.FloorMS, err = measureFloor(ctx, min(5, int(c.Duration.Seconds()))); err != nil {
		return fmt.Errorf("floor: %w", err)
	}
	if t.Netdata, err = c.measureNetdata(ctx, s); err != nil {
		return fmt.Errorf("netdata: %w", err)
	}
	if t.Ours, err = c.measurePublisher(ctx, s); err != nil {
		return fmt.Errorf("publisher: %w", err)
	}
	return json.NewEncoder(os.Stdout).Encode(t)
}

func populate(ctx context.Context, s scenario) error {
	cmd := exec.CommandContext(ctx, "sh", "-c", `cc -O2 -static -o /run/populate -x c - && /run/populate "$@"`,
		"sh", strconv.Itoa(s.Containers), strconv.Itoa(s.BusyPercent))
	cmd.Stdin, cmd.Stderr = strings.NewReader(populateSource), os.Stderr
	return cmd.Run()
}

func sleep(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	}
}

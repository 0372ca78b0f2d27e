package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/internal/cli"
	"github.com/usagebus/usagebus/schema"
)

func (c *command) measurePublisher(ctx context.Context, s scenario) (cost, error) {
	// On disk, unlike /run, as a real data folder is.
	dataDir, err := os.MkdirTemp("", "usagebus-bench")
	if err != nil {
		return cost{}, err
	}
	defer os.RemoveAll(dataDir)
	broker, err := startDaemon("broker", filepath.Join(c.Bin, "usagebus"), "broker", "--data-dir", dataDir)
	if err != nil {
		return cost{}, err
	}
	defer broker.stop()
	if err := broker.wait(ctx, time.Second); err != nil {
		return cost{}, fmt.Errorf("broker: %w", err)
	}

	conn, err := bus.Flags{DataDir: cli.DataDir{DataDir: dataDir}}.Connect(ctx, "bench")
	if err != nil {
		return cost{}, err
	}
	defer conn.Close()
	var seen census
	if _, err := conn.Subscribe(schema.NodeSubjects, func(m *nats.Msg) { seen.observe(m.Data) }); err != nil {
		return cost{}, err
	}

	publisher, err := startDaemon("publisher",
		append([]string{filepath.Join(c.Bin, "usagebus-publisher"), "--data-dir", dataDir}, s.PublisherFlags...)...)
	if err != nil {
		return cost{}, err
	}
	defer publisher.stop()
	if err := publisher.wait(ctx, c.Warmup); err != nil {
		return cost{}, err
	}
	result, err := publisher.measure(ctx, c.Duration)
	if err != nil {
		return cost{}, err
	}
	end := time.Now()
	if err := publisher.wait(ctx, time.Second); err != nil { // for the last tick to arrive
		return cost{}, err
	}
	return result, seen.check(end.Add(-c.Duration), end, s.Containers)
}

// census records which containers each second's tick delivered.
type census struct {
	mutex   sync.Mutex
	decoder schema.Decoder
	ticks   map[int64]map[string]bool
}

func (c *census) observe(payload []byte) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	var m schema.Message
	if c.decoder.Decode(payload, &m) != nil || m.Type != schema.TypeContainer ||
		!m.Values.Has(schema.CPUUsageUS) || !m.Values.Has(schema.MemWorkingSetBytes) {
		return
	}
	second := time.UnixMicro(m.TimeUS).Round(time.Second).Unix()
	if c.ticks == nil {
		c.ticks = map[int64]map[string]bool{}
	}
	if c.ticks[second] == nil {
		c.ticks[second] = map[string]bool{}
	}
	c.ticks[second][m.ID] = true
}

// check fails unless every tick after start, up to end, had all the containers.
func (c *census) check(start, end time.Time, containers int) error {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	for second := start.Unix() + 1; second <= end.Unix(); second++ {
		if got := len(c.ticks[second]); got != containers {
			return fmt.Errorf("tick %d of the measurement delivered %d of %d containers", second-start.Unix(), got, containers)
		}
	}
	return nil
}

package main

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os/exec"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/publisher"
	"github.com/usagebus/usagebus/publisher/publishertest"
	"github.com/usagebus/usagebus/schema"
)

const (
	fleetNodes = 1000
	// joinPerSecond keeps the nodes' first requests apart, as those of real machines are.
	joinPerSecond = 100
	// fleetWarmup lets the stream reach its default size, from which the broker also deletes.
	fleetWarmup = 75 * time.Second
)

// fleet has the broker and the consumers as four programs, and then replays their stream.
func (t *trial) fleet(ctx context.Context) error {
	pipeline, err := t.startPipeline(ctx)
	if err := cmp.Or(err, t.bearFleet(ctx, pipeline, len(consumerNames))); err != nil {
		return err
	}
	t.stop(pipeline[1:]...)
	return t.replay(ctx)
}

func (t *trial) fleetInUp(ctx context.Context) error {
	up, err := t.startUp(ctx)
	return cmp.Or(err, t.bearFleet(ctx, []*daemon{up}, 1))
}

// bearFleet sends the real containers' samples as those of many nodes.
func (t *trial) bearFleet(ctx context.Context, pipeline []*daemon, consumers int) error {
	if err := t.populate(ctx, workload{end: t.containers, busyPercent: 10}); err != nil {
		return err
	}
	sending, stopSending := context.WithCancel(ctx)
	defer stopSending()
	unconfirmed, err := t.simulate(sending)
	if err != nil {
		return err
	}
	early, earlyErr := t.measure(ctx, fleetWarmup, consumerDuration/2, pipeline...)
	late, lateErr := t.measure(ctx, 0, consumerDuration/2, pipeline...)
	if err := cmp.Or(earlyErr, lateErr); err != nil {
		return err
	}
	t.notePipeline(pipeline, late)
	t.hold("memory over that of the half minute before", total(late).memoryMiB()/total(early).memoryMiB(), atMost(1.1))
	if err := t.holdLag(ctx, consumers); err != nil {
		return err
	}
	stopSending()
	t.hold("ticks missed or unconfirmed, for each node", float64(<-unconfirmed)/fleetNodes, atMost(1))
	return nil
}

// simulate gives each node a connection and an outbox of its own. When ctx
// ends, the channel has the number of ticks that were due and not confirmed.
func (t *trial) simulate(ctx context.Context) (<-chan int, error) {
	config := publisher.Config{Node: "fleet", Rootfs: "/", Interval: time.Second, MaxStale: 10 * time.Second}
	sampler, err := publisher.NewSampler(config, "")
	if err != nil {
		return nil, err
	}
	slog.SetDefault(slog.New(slog.DiscardHandler)) // a thousand nodes would each say the same
	var nodes []string
	var boxes []publishertest.Outbox
	for n := range fleetNodes {
		config.Node = fmt.Sprintf("node-%04d", n)
		conn, err := t.connect(ctx, config.ConnectOptions()...)
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, config.Node)
		// A late tick waits in memory, as real nodes would not save theirs with the broker's CPU and disk.
		boxes = append(boxes, publishertest.OpenOutbox(t.path(config.Node), conn))
	}
	unconfirmed := make(chan int, 1)
	go func() {
		due := 0
		for at, joined := time.Now().Truncate(time.Second), 0; ctx.Err() == nil; {
			at, joined = at.Add(time.Second), min(joined+joinPerSecond, fleetNodes)
			if due += joined; time.Since(at) > time.Second/2 {
				continue
			}
			time.Sleep(time.Until(at))
			messages := sampler.Tick(at)
			for n, box := range boxes[:joined] {
				for m := range messages {
					m.Node = nodes[n]
				}
				box.Put(messages)
			}
		}
		time.Sleep(2 * time.Second)
		for _, box := range boxes {
			due -= box.Confirmed()
		}
		unconfirmed <- due
	}()
	return unconfirmed, nil
}

func (t *trial) replay(ctx context.Context) error {
	conn, err := t.connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	js, _ := jetstream.New(conn) // only its options can fail
	stream, err := js.Stream(ctx, schema.StreamUsage)
	if err != nil {
		return err
	}
	// Each replay finds the stream in the page cache, and not only those after the first.
	if err := exec.CommandContext(ctx, "find", t.path("data"), "-name", "*.blk", "-exec", "cat", "{}", "+").Run(); err != nil {
		return err
	}
	for _, name := range consumerNames {
		command, start := t.consumerCommand(name, "replayed-"+name, "--since", "1h"), time.Now()
		if output, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput(); err != nil {
			return fmt.Errorf("the replay through %s: %w\n%s", name, err, output)
		}
		t.hold("replay through "+name+", samples/s", float64(stream.CachedInfo().State.Msgs)/time.Since(start).Seconds(), atLeast(120_000))
	}
	return nil
}

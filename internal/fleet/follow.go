package fleet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/consumer/tenants"
	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/schema"
)

// Flags are those of a viewer that reads the stream itself.
type Flags struct {
	Bus     bus.Flags     `embed:""`
	Shares  shares.Config `embed:""`
	Tenants tenants.Flag  `embed:""`
	Nodes   []string      `placeholder:"NODE" help:"Show only these nodes."`
}

// Validate refuses a node that no publisher can be.
func (f Flags) Validate() error {
	if slices.Contains(f.Nodes, "") {
		return errors.New("--nodes has an empty name")
	}
	return nil
}

// Follow feeds the fleet from a broker until ctx ends. It starts with as much
// of the recent past as lies in about so many messages.
func (f *Fleet) Follow(ctx context.Context, conn *nats.Conn, flags Flags, pastMessages int) error {
	machine, err := shares.New(flags.Shares, f.tenants, f)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.only = flags.Nodes
	f.mu.Unlock()
	runner := consumer.Runner{Conn: conn, Feed: consumer.NewFeed(machine, f), Nodes: flags.Nodes, Back: pastOf(ctx, conn, pastMessages)}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return runner.Run(ctx) })
	group.Go(func() error { return f.FollowAlerts(ctx, conn) })
	return group.Wait()
}

// pastOf returns how long ago the stream's last so many messages began, or 0 if it cannot tell.
func pastOf(ctx context.Context, conn *nats.Conn, messages int) time.Duration {
	js, err := bus.JetStream(conn)
	if err != nil || !conn.IsConnected() {
		return 0
	}
	stream, err := js.Stream(ctx, schema.StreamUsage)
	if err != nil {
		return 0
	}
	past, held := TraceLength*time.Second, stream.CachedInfo().State
	if held.Msgs <= uint64(messages) {
		return past
	}
	first, err := stream.GetMsg(ctx, held.LastSeq-uint64(messages))
	if err != nil {
		return 0
	}
	return min(past, held.LastTime.Sub(first.Time))
}

// FollowAlerts reads the stream of alerts from its start, and goes on until ctx ends.
func (f *Fleet) FollowAlerts(ctx context.Context, conn *nats.Conn) error {
	for bus.AwaitConnected(ctx, conn) == nil {
		reconnects := conn.Stats().Reconnects
		stop, err := f.subscribeAlerts(ctx, conn)
		// The server that comes back may have another stream, so each connection starts anew.
		for sleep(ctx, time.Second) {
			if err != nil || conn.Stats().Reconnects != reconnects {
				break
			}
		}
		if err == nil {
			stop()
		}
		if ctx.Err() != nil {
			break
		}
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}

func (f *Fleet) subscribeAlerts(ctx context.Context, conn *nats.Conn) (stop func(), err error) {
	take := func(payload []byte) {
		if alert, err := schema.UnmarshalAlert(payload); err == nil {
			f.Alert(alert)
		}
	}
	if err := bus.FindOnly().Ensure(ctx, conn); errors.Is(err, bus.ErrNoJetStream) {
		sub, err := conn.Subscribe(schema.AlertSubjects, func(m *nats.Msg) { take(m.Data) })
		return func() { _ = sub.Unsubscribe() }, err
	}
	js, err := bus.JetStream(conn)
	if err != nil {
		return nil, err
	}
	ordered, err := js.OrderedConsumer(ctx, schema.StreamAlerts, jetstream.OrderedConsumerConfig{InactiveThreshold: time.Minute})
	if err != nil {
		return nil, err
	}
	f.mu.Lock()
	clear(f.view.Firing)
	f.mu.Unlock()
	consuming, err := ordered.Consume(func(m jetstream.Msg) { take(m.Data()) })
	if err != nil {
		return nil, err
	}
	return consuming.Stop, nil
}

package fleet

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/consumer/tenants"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/platform/health"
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
// of the recent past as lies in about so many messages. The monitor may be nil.
func (f *Fleet) Follow(ctx context.Context, conn *nats.Conn, flags Flags, pastMessages int, monitor *health.Monitor) error {
	machine, err := shares.New(flags.Shares, f.tenants, f)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.only = flags.Nodes
	f.mu.Unlock()
	runner := consumer.Runner{Conn: conn, Feed: consumer.NewFeed(machine, f), Nodes: flags.Nodes, Monitor: monitor, Back: pastOf(ctx, conn, pastMessages)}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return runner.Run(ctx) })
	group.Go(func() error { return f.FollowAlerts(ctx, conn, monitor) })
	return group.Wait()
}

// pastOf returns how long ago the stream's last so many messages began. It is 0 without a stream, which the runner reports.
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
		slog.Warn("cannot look into the stream's past, so the charts start empty", "error", err)
		return 0
	}
	return min(past, held.LastTime.Sub(first.Time))
}

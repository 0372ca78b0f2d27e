package publisher

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/platform/daemon"
	"github.com/usagebus/usagebus/internal/platform/health"
	"github.com/usagebus/usagebus/publisher/internal/folder"
	"github.com/usagebus/usagebus/schema"
)

// Start starts the daemon of a program that is a publisher alone.
func (c Config) Start(ctx context.Context, flags daemon.Flags) (*daemon.Daemon, error) {
	d, err := c.open(ctx, flags, flags.Instance)
	if err != nil {
		return nil, err
	}
	return flags.Lead(ctx, d)
}

// Join starts a publisher's daemon in a program that has another, whose monitor it shares and which --instance is for.
func (c Config) Join(ctx context.Context, flags daemon.Flags, monitor *health.Monitor) (*daemon.Daemon, error) {
	d, err := c.open(ctx, flags, "")
	if err != nil {
		return nil, err
	}
	d.Monitor = monitor
	return d, nil
}

func (c Config) open(ctx context.Context, flags daemon.Flags, instance string) (*daemon.Daemon, error) {
	locked, err := folder.Lock(flags.Bus.DataDir, instance, c.owner())
	if err != nil {
		return nil, err
	}
	return flags.Connect(ctx, c.Node, locked, c.ConnectOptions()...)
}

// owner tells this publisher from others in a data folder: those of another root
// or other workloads, and those of a machine that shares the folder or was cloned with it.
func (c Config) owner() folder.Owner {
	machineID, _ := os.ReadFile(filepath.Join(c.Rootfs, "etc/machine-id"))
	scope := fmt.Sprintf("%q %q %q %q", c.Rootfs, machineID, c.Identity.Include, c.Identity.Exclude)
	return folder.Owner{Node: c.Node, Scope: schema.ShortHash(scope)}
}

// ConnectOptions are those that a publisher's connection needs.
func (c Config) ConnectOptions() []nats.Option {
	return []nats.Option{
		// A node's permissions can then keep it to its own replies.
		nats.CustomInboxPrefix("_INBOX_" + schema.Token(c.Node)),
		// The outbox does the buffering, in order.
		nats.ReconnectBufSize(-1),
	}
}

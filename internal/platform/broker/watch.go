package broker

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"syscall"
	"time"

	"github.com/usagebus/usagebus/internal/platform/volume"
)

// watchEvery is the time between two looks at the server and its disk.
const watchEvery = time.Second

// watch pauses a broker that cannot store, and resumes one that can again, until ctx ends.
func (b *Broker) watch(ctx context.Context) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		var trouble error
		if server := b.state.Load().server; server != nil {
			trouble = b.inspect(ctx, server)
		} else {
			trouble = b.resume(ctx)
		}
		if trouble != nil && ctx.Err() == nil {
			// If someone has taken the port, the next attempt to resume says so.
			_ = b.pause(trouble)
		}
	}
}

// inspect returns why a server has to stop, if it has to. It also keeps the stream from filling the disk.
func (b *Broker) inspect(ctx context.Context, server *natsServer) error {
	space, known := volume.Of(b.instance.Dir)
	if known && space.Free < fullBelow {
		return errNoRoom(b.instance.Dir, syscall.ENOSPC)
	}
	if err := server.writeFailure(); err != nil {
		return err
	}
	if known {
		b.fitStream(ctx, server, space)
	}
	return nil
}

func (b *Broker) resume(ctx context.Context) error {
	if err := b.serve(ctx); err != nil {
		return err
	}
	b.LogReady()
	return nil
}

// pause stops the server, if there is one. It fails if it cannot keep the port.
func (b *Broker) pause(reason error) error {
	before := b.state.Load()
	if before.pause == nil {
		slog.Warn("the broker is paused until it can store again, and publishers keep their ticks meanwhile", "reason", reason)
	}
	paused := state{address: before.address, url: before.url, pause: reason}
	b.state.Store(&paused)
	if before.server != nil {
		before.server.stop()
	}
	if b.placeholder != nil {
		return nil
	}
	placeholder, err := holdPort(before.address)
	if errors.Is(err, syscall.EADDRINUSE) {
		return errPortTaken(before.address)
	}
	if err != nil {
		return fmt.Errorf("cannot start the broker: %w", err)
	}
	b.placeholder = placeholder
	b.state.Store(&state{address: addressOf(placeholder.Addr(), before.address), url: before.url, pause: reason})
	return nil
}

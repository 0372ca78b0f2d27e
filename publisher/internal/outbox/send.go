package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"time"

	"golang.org/x/time/rate"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/publisher/internal/snapshot"
	"github.com/usagebus/usagebus/schema"
)

const (
	minRetryDelay = 50 * time.Millisecond
	maxRetryDelay = time.Second
	// lateFrom is the age from which a heartbeat says how old it is.
	lateFrom = 250 * time.Millisecond
)

// send drains the outbox until the context ends.
func (o *Outbox) send(ctx context.Context) {
	courier := newCourier(o.config)
	defer courier.close()
	warnings := rate.Sometimes{Interval: time.Minute}
	for delay := minRetryDelay; ctx.Err() == nil; {
		err := o.sendOldest(ctx, courier)
		if err == nil || ctx.Err() != nil {
			delay = minRetryDelay
			continue
		}
		o.fail(err)
		signal(o.idle)
		o.spillSoon()
		if errors.Is(err, errDisconnected) { // the connection says so itself
			if bus.AwaitConnected(ctx, o.config.Conn) == nil {
				continue
			}
		} else {
			o.counts.retries.Add(1)
			warnings.Do(func() { slog.Warn("the broker has not confirmed a tick, so ticks wait in the outbox", "error", err) })
		}
		// The jitter spreads out a fleet that has overrun the broker together.
		select {
		case <-ctx.Done():
		case <-time.After(delay/2 + rand.N(delay/2)):
		}
		delay = min(2*delay, maxRetryDelay)
	}
}

func (o *Outbox) fail(err error) { o.failure.Store(&err) }

func (o *Outbox) sendOldest(ctx context.Context, courier *courier) error {
	t, err := o.oldest()
	if err != nil {
		return err
	}
	if t == nil {
		signal(o.idle)
		select {
		case <-ctx.Done():
		case <-o.wake:
		}
		return nil
	}
	if o.denied[t.node] {
		t, err = t.renamed(o.config.Node, o.config.Names.Former())
		if err != nil {
			return err
		}
	}
	err = o.deliver(ctx, courier, t)
	if err != nil {
		return err
	}
	if o.config.Names != nil {
		o.config.Names.Confirmed(t.node)
	}
	o.confirm()
	return nil
}

// deliver returns nil once the broker has a tick. A denial shows only in the
// connection's last error, and without JetStream the tick would pass for sent.
func (o *Outbox) deliver(ctx context.Context, courier *courier, t *tick) error {
	before := o.config.Conn.LastError()
	err := courier.deliver(ctx, t, func() time.Duration { return o.age(t) })
	after := o.config.Conn.LastError()
	if errors.Is(after, before) || !isDenial(after, t.node) {
		return err
	}
	if o.config.Names != nil && t.node != o.config.Node {
		o.denied[t.node] = true
		slog.Warn("the broker denies the node's former name, so the ticks that wait go under its present one", "former", t.node)
	}
	return fmt.Errorf("the broker's permissions deny this publisher the subjects %s", schema.NodeFilter(t.node))
}

// age goes by the uptime, which no one can step, unless the tick is from an earlier boot.
func (o *Outbox) age(t *tick) time.Duration {
	if t.BootID == o.config.BootID {
		return time.Duration(snapshot.UptimeUS()-t.UptimeUS) * time.Microsecond
	}
	return max(lateFrom, time.Since(time.UnixMicro(t.TimeUS)))
}

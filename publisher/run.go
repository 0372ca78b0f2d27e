package publisher

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/schema"
)

// Once writes one tick as JSON Lines.
func Once(config Config, out io.Writer) error {
	sampler, err := NewSampler(config, "")
	if err != nil {
		return err
	}
	var lines []byte
	for m := range sampler.Tick(time.Now()) {
		lines = append(m.AppendJSON(lines), '\n')
	}
	_, err = out.Write(lines)
	return errors.Join(err, sampler.Close())
}

// Run publishes a tick at once, and then at each multiple of the interval,
// until the context ends.
func Run(ctx context.Context, config Config, stateDir string, conn *nats.Conn) error {
	sampler, err := NewSampler(config, stateDir)
	if err != nil {
		return err
	}
	if bus.AwaitConnected(ctx, conn) != nil {
		return sampler.Close()
	}
	if err := bus.EnsureStreams(ctx, conn); err != nil && ctx.Err() == nil {
		slog.Warn("publishing live only", "error", err)
	}
	var encoder schema.Encoder
	var payload []byte
	for at := range schedule(ctx, config.Interval) {
		for m := range sampler.Tick(at) {
			payload = encoder.Append(payload[:0], m)
			if conn.Publish(m.Subject(), payload) != nil {
				break // the connection has logged why
			}
		}
	}
	_ = conn.FlushTimeout(time.Second)
	return sampler.Close()
}

package runner

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/internal/text/when"
	"github.com/usagebus/usagebus/schema"
)

// replayPatience is how long a replay waits for a message that the broker has promised.
const replayPatience = 30 * time.Second

// Replay feeds what the broker stored in a period, up to what it has now, and
// then finishes the feed, which is behind throughout.
func Replay(ctx context.Context, conn *nats.Conn, feed Feed, nodes []string, period when.Period) error {
	js, err := bus.JetStream(conn)
	if err != nil {
		return err
	}
	stream, err := js.Stream(ctx, schema.StreamUsage)
	if err != nil {
		return fmt.Errorf("cannot replay without JetStream and its stream %s: %w", schema.StreamUsage, err)
	}
	held := stream.CachedInfo().State
	if held.Msgs == 0 {
		slog.Warn("the stream is empty")
		return nil
	}
	from, to := held.FirstTime, held.LastTime
	if period.Since.After(from) {
		from = period.Since
	} else if !period.Since.IsZero() {
		slog.Warn("the stream starts after --since", "starts", from)
	}
	if !period.Until.IsZero() && period.Until.Before(to) {
		to = period.Until
	}
	slog.Info("replaying", "from", from, "to", to, "stream_starts", held.FirstTime, "stream_ends", held.LastTime)
	part := newPart(nodes)
	ordered, err := part.consumer(ctx, js, position{Time: from})
	if err != nil {
		return err
	}
	messages, err := ordered.Messages(pullSize(ordered.CachedInfo()))
	if err != nil {
		return err
	}
	defer messages.Stop()
	defer context.AfterFunc(ctx, messages.Stop)()
	bar := progressbar.NewOptions64(max(1, to.Sub(from).Milliseconds()), progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionClearOnFinish(), progressbar.OptionSetDescription("replaying"))
	feed.SetBehind(true)
	reached := from
	for more := ordered.CachedInfo().NumPending > 0; more; {
		m, err := messages.Next(jetstream.NextMaxWait(replayPatience))
		if ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			return fmt.Errorf("the replay broke off at %v: %w", reached, err)
		}
		meta, err := m.Metadata()
		if err != nil {
			return err
		}
		if !period.Until.IsZero() && !meta.Timestamp.Before(period.Until) {
			break
		}
		reached = meta.Timestamp
		more = meta.NumPending > 0 && meta.Sequence.Stream < held.LastSeq
		if part.has(m.Subject()) {
			if err := feed.Receive(m.Subject(), m.Data(), meta.Timestamp, ageOf(m.Headers())); err != nil {
				return err
			}
		}
		if meta.Sequence.Consumer%1024 == 0 {
			_ = bar.Set64(meta.Timestamp.Sub(from).Milliseconds()) // only a display
		}
	}
	_ = bar.Finish()
	return feed.Finish()
}

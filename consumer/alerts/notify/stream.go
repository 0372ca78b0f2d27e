package notify

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/schema"
)

// inspectEvery is how often the stream is checked for still holding what is firing.
const inspectEvery = 10 * time.Second

// stream publishes on NATS, and has each alert confirmed where there is JetStream.
type stream struct {
	js          jetstream.JetStream
	makeStreams func(context.Context) error
	judge       string

	known      bool // info is of this connection, and nothing has failed since
	reconnects uint64
	info       *jetstream.StreamInfo // nil without JetStream
}

func newStream(env *consumer.Env, judge string) (target, error) {
	js, err := bus.JetStream(env.Conn, jetstream.WithPublishAsyncTimeout(requestPatience))
	s := &stream{js: js, makeStreams: env.MakeStreams, judge: judge}
	return target{send: s.send, maxBatch: 1024, due: s.due, dueEvery: inspectEvery}, err
}

// prepare finds out what the server is. It fails at once without one, or the client would send alerts later by itself.
func (s *stream) prepare(ctx context.Context) error {
	conn := s.js.Conn()
	if !conn.IsConnected() {
		return errors.New("not connected to the broker")
	}
	reconnects := conn.Stats().Reconnects
	if s.known && reconnects == s.reconnects {
		return nil
	}
	err := s.makeStreams(ctx)
	if errors.Is(err, bus.ErrNoJetStream) {
		s.info, err = nil, nil
	} else if err == nil {
		err = s.inspect(ctx)
	}
	s.known, s.reconnects = err == nil, reconnects
	return err
}

func (s *stream) inspect(ctx context.Context) error {
	found, err := s.js.Stream(ctx, schema.StreamAlerts)
	s.known = err == nil
	if s.known {
		s.info = found.CachedInfo()
	}
	return err
}

func (s *stream) send(ctx context.Context, batch []notice) error {
	if err := s.prepare(ctx); err != nil {
		return err
	}
	messages := make([]*nats.Msg, len(batch))
	for i, n := range batch {
		messages[i] = messageOf(n, s.judge)
		if len(messages[i].Data) > schema.MaxPayloadBytes {
			return fmt.Errorf("%w: it has %d bytes, and the limit is %d", errRefused, len(messages[i].Data), schema.MaxPayloadBytes)
		}
	}
	var err error
	if s.info == nil {
		err = s.publish(ctx, messages)
	} else {
		err = s.store(ctx, messages, batch)
	}
	s.known = err == nil
	if errors.Is(err, nats.ErrMaxPayload) {
		return fmt.Errorf("%w: %w", errRefused, err)
	}
	return err
}

// messageOf gives a change an id by which the stream drops it if it comes twice.
func messageOf(n notice, judge string) *nats.Msg {
	a, m := n.Alert, nats.NewMsg(n.Alert.Subject())
	m.Data = schema.MarshalAlert(a)
	m.Header.Set(schema.JudgeHeader, judge)
	if n.Receipt.At.IsZero() {
		m.Header.Set(jetstream.MsgIDHeader, fmt.Sprintf("%s-%s-%d-%d", a.Fingerprint, a.State, a.FiredUS, a.TimeUS))
	} else {
		m.Header.Set(schema.RepeatHeader, "true")
	}
	return m
}

func repeatOf(alert *schema.Alert, judge string) *nats.Msg {
	return messageOf(notice{Alert: alert, Receipt: receipt{At: time.Now()}}, judge)
}

func (s *stream) publish(ctx context.Context, messages []*nats.Msg) error {
	for _, m := range messages {
		if err := s.js.Conn().PublishMsg(m); err != nil {
			return err
		}
	}
	return s.js.Conn().FlushWithContext(ctx)
}

func (s *stream) store(ctx context.Context, messages []*nats.Msg, batch []notice) (err error) {
	futures := make([]jetstream.PubAckFuture, len(messages))
	for i, m := range messages {
		// A retry of the client's own could land after a later change of the same alert.
		if futures[i], err = s.js.PublishMsgAsync(m, jetstream.WithRetryAttempts(0)); err != nil {
			return err
		}
	}
	for i, future := range futures {
		select {
		case ack := <-future.Ok():
			batch[i].Receipt.Stream, batch[i].Receipt.Seq = s.info.Created, ack.Sequence
		case err := <-future.Err():
			return err
		case <-ctx.Done():
			return fmt.Errorf("the stream %s did not confirm: %w", schema.StreamAlerts, ctx.Err())
		}
	}
	return nil
}

// due returns what is firing and has left the stream, or is half way to expiring: viewers look for it there.
func (s *stream) due(ctx context.Context, delivered []notice) ([]notice, error) {
	if len(delivered) == 0 || !s.js.Conn().IsConnected() {
		return nil, nil
	}
	if err := s.prepare(ctx); err != nil || s.info == nil {
		return nil, err
	}
	if err := s.inspect(ctx); err != nil {
		return nil, err
	}
	held, maxAge := s.info.State, s.info.Config.MaxAge
	return slices.DeleteFunc(delivered, func(n notice) bool {
		r := n.Receipt
		return r.Stream.Equal(s.info.Created) && held.FirstSeq <= r.Seq && r.Seq <= held.LastSeq && (maxAge == 0 || time.Since(r.At) < maxAge/2)
	}), nil
}

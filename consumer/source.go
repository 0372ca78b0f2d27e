package consumer

import (
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/internal/bus"
	"github.com/usagebus/usagebus/schema"
)

const (
	// lookBack gives a first start two ticks of each node, so it has figures at once.
	lookBack  = 2 * time.Second
	pullBatch = 4096
)

// source is one subscription, and what it knows of the broker's clock.
type source struct {
	reconnects uint64
	caughtUp   bool
	now        time.Time // the broker's time,
	local      time.Time // and ours at that moment
}

// subscribe waits for the server, and starts to hand over its messages.
func (r *Runner) subscribe(ctx context.Context) (stop func(), err error) {
	if err := bus.AwaitConnected(ctx, r.Conn); err != nil {
		if r.Conn.IsClosed() {
			r.fail(err)
		}
		return nil, err
	}
	s := &source{reconnects: r.Conn.Stats().Reconnects}
	var unsubscribe func()
	switch err = r.Streams.Ensure(ctx, r.Conn); {
	case errors.Is(err, bus.ErrNoJetStream):
		unsubscribe, err = r.subscribeLive(s)
	case err == nil:
		unsubscribe, err = r.subscribeStream(ctx, s)
	}
	if err != nil {
		return nil, err
	}
	return func() {
		r.mu.Lock()
		r.source = nil
		r.mu.Unlock()
		unsubscribe()
	}, nil
}

// begin makes s the source, at the broker's time. The caller holds mu.
func (r *Runner) begin(s *source, now time.Time, caughtUp bool) {
	s.now, s.local, s.caughtUp = now.Round(0), time.Now(), caughtUp
	r.source = s
	r.setTimer(s)
}

func (r *Runner) subscribeLive(s *source) (func(), error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	sub, err := r.Conn.Subscribe(schema.NodeSubjects, func(m *nats.Msg) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.source == s {
			now := time.Now().Round(0)
			r.check(r.Feed.Receive(Delivery{Subject: m.Subject, Payload: m.Data, Time: now, Age: ageOf(m.Header)}))
			r.follow(s, now)
		}
	})
	if err != nil {
		return nil, err
	}
	slog.Info("the server has no JetStream: what is sent while this consumer is away is lost to it")
	r.begin(s, time.Now(), true)
	return func() { _ = sub.Unsubscribe() }, nil // it fails only if the subscription is gone already
}

func (r *Runner) subscribeStream(ctx context.Context, s *source) (func(), error) {
	js, err := jetstream.New(r.Conn)
	if err != nil {
		return nil, err
	}
	resume := r.position
	start := resume.Time
	if start.IsZero() {
		if start, err = firstStart(ctx, js); err != nil {
			return nil, err
		}
	}
	ordered, err := js.OrderedConsumer(ctx, schema.StreamUsage, jetstream.OrderedConsumerConfig{
		DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &start, InactiveThreshold: time.Minute,
	})
	if err != nil {
		return nil, err
	}
	info := ordered.CachedInfo()

	r.mu.Lock()
	defer r.mu.Unlock()
	consuming, err := ordered.Consume(func(m jetstream.Msg) {
		meta, err := m.Metadata()
		r.mu.Lock()
		defer r.mu.Unlock()
		if err != nil || r.source != s {
			return
		}
		s.caughtUp = meta.NumPending == 0
		if meta.Sequence.Stream <= resume.Seq && !meta.Timestamp.After(resume.Time) {
			return
		}
		r.position = position{meta.Timestamp, meta.Sequence.Stream}
		r.check(r.Feed.Receive(Delivery{Subject: m.Subject(), Payload: m.Data(), Time: meta.Timestamp, Age: ageOf(m.Headers())}))
		// The end of a backlog says nothing of the time now.
		if s.caughtUp && meta.Sequence.Consumer > info.NumPending {
			r.follow(s, meta.Timestamp)
		}
	}, jetstream.PullMaxMessages(pullBatch))
	if err != nil {
		return nil, err
	}
	r.begin(s, info.Created, info.NumPending == 0)
	return consuming.Stop, nil
}

// firstStart looks back from now or, if our clock is behind the broker's, from the last message.
func firstStart(ctx context.Context, js jetstream.JetStream) (time.Time, error) {
	stream, err := js.Stream(ctx, schema.StreamUsage)
	if err != nil {
		return time.Time{}, err
	}
	now := time.Now()
	if last := stream.CachedInfo().State.LastTime; last.After(now) {
		now = last
	}
	return now.Add(-lookBack), nil
}

// ageOf reads the age header. One that makes no sense counts as none.
func ageOf(header nats.Header) time.Duration {
	text := header.Get(schema.AgeHeader)
	if text == "" {
		return 0
	}
	age, err := strconv.ParseUint(text, 10, 53)
	if err != nil {
		return 0
	}
	return time.Duration(age) * time.Microsecond
}

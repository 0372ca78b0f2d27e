package consumer

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/internal/platform/bus"
	"github.com/usagebus/usagebus/schema"
)

const (
	// lookBack gives a first start two ticks of each node, so it has figures at once.
	lookBack = 2 * time.Second
	// maxLag is the age from which a message is no longer live.
	maxLag    = 2 * time.Second
	pullBatch = 4096
)

// source is one subscription, and what it knows of the broker's clock.
type source struct {
	reconnects uint64
	begun      bool // it has had a message
	caughtUp   bool
	idle       bool      // the clock has moved the feed on since the last message
	now        time.Time // the broker's time,
	local      time.Time // and ours at that moment

	heard, sent time.Time     // the last message's arrival and timestamp
	lag         time.Duration // and its age then

	probe     probe     // zero without JetStream
	confirmed time.Time // when it last found us at the end
	failure   error     // the last that the client reported

	live []*nats.Subscription // without JetStream
}

// age returns how old a message is. It adds up differences, so neither clock need be right.
func (s *source) age(sent, local time.Time) time.Duration {
	step := sent.Sub(s.sent)
	switch {
	case s.idle && local.Sub(s.local) < 2*maxSleep:
		s.lag = 0 // we were waiting for it
	case step > -maxJitter || !s.begun: // otherwise the broker's clock was set back
		s.lag = max(0, s.lag+local.Sub(s.heard)-step)
	}
	s.heard, s.sent, s.idle, s.begun = local, sent, false, true
	return s.lag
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
		r.Do(func() { r.source = nil })
		unsubscribe()
	}, nil
}

// begin makes s the source, at the broker's time. The caller holds mu.
func (r *Runner) begin(s *source, now time.Time, caughtUp bool) {
	s.now, s.local, s.caughtUp = now.Round(0), time.Now(), caughtUp
	s.sent, s.heard = s.now, s.local
	if r.restored && caughtUp {
		r.Feed.Interrupted() // a backlog shows its own gaps
	}
	r.source, r.restored = s, false
	r.setTimer(s)
}

func (r *Runner) subscribeLive(s *source) (func(), error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.follower.join(r.Feed)
	if err := r.startAt(r.position, true, nil); err != nil {
		return nil, err
	}
	stop := func() {
		for _, sub := range s.live {
			_ = sub.Unsubscribe() // it fails only if the subscription is gone already
		}
	}
	for _, filter := range Filters(r.Nodes) {
		sub, err := r.Conn.Subscribe(filter, func(m *nats.Msg) {
			r.mu.Lock()
			defer r.mu.Unlock()
			if r.source == s {
				now := time.Now().Round(0)
				r.check(r.Feed.Receive(Delivery{Subject: m.Subject, Payload: m.Data, Time: now, Age: ageOf(m.Header)}))
				r.follow(s, now)
			}
		})
		if err != nil {
			stop()
			return nil, err
		}
		s.live = append(s.live, sub)
	}
	slog.Info("the server has no JetStream: what is sent while this consumer is away is lost to it")
	r.Feed.SetBehind(false)
	r.unread = nil
	r.begin(s, time.Now(), true)
	return stop, nil
}

func (r *Runner) subscribeStream(ctx context.Context, s *source) (func(), error) {
	js, err := bus.JetStream(r.Conn)
	if err != nil {
		return nil, err
	}
	stream, err := js.Stream(ctx, schema.StreamUsage)
	if err != nil {
		return nil, err
	}
	var resume position
	r.Do(func() {
		err = r.locate(stream.CachedInfo())
		resume = r.position
	})
	if err != nil {
		return nil, err
	}
	// A sequence number holds when the broker's clock is stepped, which a time does not.
	config := jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: resume.Seq}
	if !resume.Exact {
		config = jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &resume.Time}
	}
	part := newPart(r.Nodes)
	ordered, err := part.consumer(ctx, js, config)
	if err != nil {
		return nil, err
	}
	info := ordered.CachedInfo()
	s.probe = probe{js: js, consumer: info.Name, filtered: len(part) > 0}

	r.mu.Lock()
	defer r.mu.Unlock()
	consuming, err := ordered.Consume(func(m jetstream.Msg) {
		meta, err := m.Metadata()
		r.mu.Lock()
		defer r.mu.Unlock()
		if err == nil && r.source == s {
			r.take(s, m, meta, part, meta.Sequence.Consumer <= info.NumPending)
		}
	}, pullSize(info), jetstream.ConsumeErrHandler(func(_ jetstream.ConsumeContext, err error) {
		// The client holds a lock of its own here, which a caller that holds mu may want.
		go r.Do(func() { s.failure = err })
	}))
	if err != nil {
		return nil, err
	}
	if r.restored && resume.Exact && info.NumPending == 1 {
		r.Feed.Interrupted() // that one is the message last taken
	}
	r.begin(s, info.Created, info.NumPending == 0)
	// Stop waits for any attempt of the library's own to subscribe again.
	return func() { go consuming.Stop() }, nil
}

// pullSize stays within the server's max_request_batch, which refuses a larger request outright.
func pullSize(consumer *jetstream.ConsumerInfo) jetstream.PullMaxMessages {
	return jetstream.PullMaxMessages(min(pullBatch, cmp.Or(consumer.Config.MaxRequestBatch, pullBatch)))
}

// take handles one message from the stream. The caller holds mu.
func (r *Runner) take(s *source, m jetstream.Msg, meta *jetstream.MsgMetadata, part part, backlog bool) {
	last, seq := r.position, meta.Sequence.Stream
	r.lag, r.unread = s.age(meta.Timestamp, time.Now()), nil
	s.caughtUp, s.probe.consumer, s.probe.taken = meta.NumPending == 0, meta.Consumer, meta.Sequence.Consumer
	switch {
	case last.Exact && seq == last.Seq && !meta.Timestamp.Equal(last.Time):
		// The stream lost its end in a power cut, and has used the number again.
		r.Feed.stats.Gaps++
		r.source = nil
		r.check(r.startAt(position{Time: last.Time}, true, nil))
		return
	case last.Exact && seq <= last.Seq:
		return
	case last.Exact && seq > last.Seq+1 && len(part) == 0:
		r.check(r.Feed.expire(seq-last.Seq-1, last.Time, meta.Timestamp))
	}
	r.position = position{meta.Timestamp, seq, true}
	if r.follower.isBefore(r.position) {
		r.follower.join(r.Feed)
	}
	if part.has(m.Subject()) {
		r.Feed.SetBehind(r.lag > maxLag)
		r.check(r.Feed.Receive(deliveryOf(m, meta)))
	}
	// The end of a backlog says nothing of the time now.
	if s.caughtUp && !backlog {
		r.follow(s, meta.Timestamp)
	}
}

func deliveryOf(m jetstream.Msg, meta *jetstream.MsgMetadata) Delivery {
	return Delivery{Subject: m.Subject(), Payload: m.Data(), Time: meta.Timestamp, Age: ageOf(m.Headers())}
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

package runner

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/schema"
)

// part is the filters of some nodes, by subject token. An empty one is the whole fleet.
type part map[string]string

func newPart(nodes []string) part {
	p := part{}
	for _, node := range nodes {
		p[schema.Token(node)] = schema.NodeFilter(node)
	}
	return p
}

func (p part) has(subject string) bool { return len(p) == 0 || p[schema.NodeTokenOf(subject)] != "" }

// consumer asks the broker to filter. One that cannot sends everything, so check each message with has.
func (p part) consumer(ctx context.Context, js jetstream.JetStream, from position) (jetstream.Consumer, error) {
	// A sequence number holds when the broker's clock is stepped, which a time does not.
	config := jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: from.Seq}
	if !from.Exact {
		config = jetstream.OrderedConsumerConfig{DeliverPolicy: jetstream.DeliverByStartTimePolicy, OptStartTime: &from.Time}
	}
	config.InactiveThreshold, config.FilterSubjects = time.Minute, slices.Sorted(maps.Values(p))
	ordered, err := js.OrderedConsumer(ctx, schema.StreamUsage, config)
	if errors.Is(err, jetstream.ErrConsumerMultipleFilterSubjectsNotSupported) {
		slog.Info("a server before 2.10 cannot filter by several nodes, so this consumer does")
		config.FilterSubjects = nil
		return js.OrderedConsumer(ctx, schema.StreamUsage, config)
	}
	return ordered, err
}

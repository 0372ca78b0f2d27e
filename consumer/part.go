package consumer

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"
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

// Filters returns the subject filters for some nodes or, given none, for all.
func Filters(nodes []string) []string {
	if len(nodes) == 0 {
		return []string{schema.NodeSubjects}
	}
	return slices.Sorted(maps.Values(newPart(nodes)))
}

// nodeToken leaves the token escaped, so it does not allocate.
func nodeToken(subject string) string {
	token, _, _ := strings.Cut(strings.TrimPrefix(subject, strings.TrimSuffix(schema.NodeSubjects, ">")), ".")
	return token
}

func (p part) has(subject string) bool { return len(p) == 0 || p[nodeToken(subject)] != "" }

// consumer asks the broker to filter. One that cannot sends everything, so check each message with has.
func (p part) consumer(ctx context.Context, js jetstream.JetStream, config jetstream.OrderedConsumerConfig) (jetstream.Consumer, error) {
	config.InactiveThreshold, config.FilterSubjects = time.Minute, slices.Sorted(maps.Values(p))
	ordered, err := js.OrderedConsumer(ctx, schema.StreamUsage, config)
	if errors.Is(err, jetstream.ErrConsumerMultipleFilterSubjectsNotSupported) {
		slog.Info("a server before 2.10 cannot filter by several nodes, so this consumer does")
		config.FilterSubjects = nil
		return js.OrderedConsumer(ctx, schema.StreamUsage, config)
	}
	return ordered, err
}

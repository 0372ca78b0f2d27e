package runner

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/schema"
)

// probePatience is short, so that a broker that stands still is noticed before its nodes seem silent.
const probePatience = time.Second

var errNoQuorum = errors.New("the stream's leader has lost touch with its replicas")

// probe asks the broker whether quiet means that nothing was sent. It may also
// mean a silent network, a paused broker, or the loss of the server that fed us.
type probe struct {
	js       jetstream.JetStream
	consumer string
	// delivered counts the consumer's messages that have arrived.
	delivered uint64
	// isFiltered says that the stream has messages that we are not sent.
	isFiltered bool
}

// isAtEnd reports whether the stream has nothing for us after a position. Without JetStream there is nobody to ask, and it has not.
func (p probe) isAtEnd(ctx context.Context, at position) (bool, error) {
	if p.js == nil {
		return true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, probePatience)
	defer cancel()
	stream, err := p.js.Stream(ctx, schema.StreamUsage)
	if err != nil {
		return false, err
	}
	info := stream.CachedInfo()
	if !hasQuorum(info) {
		return false, errNoQuorum
	}
	if isAtEnd, isSure := decideEnd(info.State, at, p.isFiltered); isSure {
		return isAtEnd, nil
	}
	consumer, err := stream.Consumer(ctx, p.consumer)
	if err != nil {
		return false, err
	}
	state := consumer.CachedInfo()
	return state.NumPending == 0 && state.Delivered.Consumer <= p.delivered, nil
}

// decideEnd says what the stream's leader can tell. Only if it cannot is the consumer asked, since that may be on a replica that lags.
func decideEnd(held jetstream.StreamState, at position, isFiltered bool) (isAtEnd, isSure bool) {
	isAtEnd = held.LastSeq == at.Seq
	return isAtEnd, isAtEnd || at.Exact && !isFiltered && held.Msgs > 0
}

// hasQuorum is false within seconds for a leader that is cut off, which takes longer to step down.
func hasQuorum(stream *jetstream.StreamInfo) bool {
	if stream.Cluster == nil {
		return true
	}
	inTouch := 1
	for _, replica := range stream.Cluster.Replicas {
		if !replica.Offline && replica.Active < maxLag {
			inTouch++
		}
	}
	return 2*inTouch > stream.Config.Replicas
}

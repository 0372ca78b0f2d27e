package consumer

import (
	"errors"
	"log/slog"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/consumer/output"
)

// locate checks the position against what the stream holds. The caller holds mu.
func (r *Runner) locate(stream *jetstream.StreamInfo) error {
	if err := r.follower.skipTo(r.position, r.Feed); err != nil {
		return err
	}
	held, p := stream.State, r.position
	before := max(held.FirstSeq, 1) - 1
	// The stream has all that was stored since this time.
	wholeFrom := stream.Created
	if before > 0 && held.Msgs > 0 {
		wholeFrom = held.FirstTime
	} else if before > 0 {
		wholeFrom = time.Now().Round(0)
	}
	switch {
	case p.Time.IsZero():
		// Our clock may be behind the broker's.
		now := time.Now().Round(0)
		if held.LastTime.After(now) {
			now = held.LastTime
		}
		start := position{Time: now.Add(-max(r.Back, lookBack)), Seq: before}
		return r.startAt(start, r.restored, func() error { return r.Feed.tellLoss(Loss{To: wholeFrom}) })
	case p.Seq > held.LastSeq || p.Exact && stream.Created.After(p.Time) && held.FirstTime.After(p.Time) && p.Seq > before:
		r.Feed.stats.Gaps++
		slog.Warn("the stream has lost messages or was made again; going on by time", "from", p.Time)
		return r.startAt(position{Time: p.Time}, true, func() error { return r.Feed.tellLoss(Loss{From: p.Time, To: wholeFrom}) })
	case p.Seq < before && (held.Msgs == 0 || held.FirstTime.After(p.Time)):
		return r.startAt(position{Time: p.Time, Seq: before}, true, func() error { return r.Feed.expire(before-p.Seq, p.Time, wholeFrom) })
	}
	return nil
}

// startAt makes a position the one to come back to after a crash. If lost, the messages since the checkpoint
// are gone, and the lines made from them stay. tell, if set, then lets the machines know. The caller holds mu.
func (r *Runner) startAt(p position, lost bool, tell func() error) error {
	r.position = p
	var err error
	if lost {
		r.Feed.Interrupted()
		err = r.eachSet((*output.Set).Keep)
	}
	isFirst := !r.restored && r.Feed.stats.Ticks == 0
	if isFirst {
		state, stateErr := r.state()
		r.Outputs.Begin(state)
		err = errors.Join(err, stateErr)
	}
	if tell != nil {
		err = errors.Join(err, tell())
	}
	if !isFirst {
		r.unsaved = r.save(false)
	}
	return err
}

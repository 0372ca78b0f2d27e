package chaos

import (
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

// record is what the stream holds of one node, in whole ticks. It is worked
// out with none of the consumers' code.
type record struct {
	runs    []*run
	events  map[event]int
	usedUS  map[string]int64
	series  map[string][]int64 // each container's incarnations
	repeats int
	// nodeUsedUS is what the node's own counter rose by, from nodeFromUS, by lastTick.
	nodeFromUS, nodeUsedUS float64
	lastTick               time.Time

	partial map[schema.Stamp]map[int64]*schema.Message
}

type run struct {
	id      string
	began   time.Time
	ticks   int
	lastSeq int64
}

// read returns each node's record, and fails the test if a run has a hole.
func (s *site) read(nodes ...*node) map[*node]*record {
	stream := s.stream()
	last := stream.CachedInfo().State.LastSeq
	messages := must.Get(must.Get(stream.OrderedConsumer(s.t.Context(), jetstream.OrderedConsumerConfig{})).Messages())
	defer messages.Stop()
	records := map[*node]*record{}
	var stored time.Time
	for position := uint64(0); position < last; {
		raw := must.Get(messages.Next(jetstream.NextMaxWait(lab.Patience)))
		meta := must.Get(raw.Metadata())
		if position > 0 && meta.Timestamp.Sub(stored) > history.MissedTicks*interval {
			s.gaps = append(s.gaps, span{stored, meta.Timestamp})
		}
		position, stored = meta.Sequence.Stream, meta.Timestamp
		m := must.Get(schema.Unmarshal(raw.Data()))
		sender := nodes[slices.IndexFunc(nodes, func(n *node) bool { return slices.Contains(n.names, m.Node) })]
		r := records[sender]
		if r == nil {
			r = &record{events: map[event]int{}, usedUS: map[string]int64{}, series: map[string][]int64{}, partial: map[schema.Stamp]map[int64]*schema.Message{}}
			records[sender] = r
		}
		if r.partial[m.Stamp] == nil {
			r.partial[m.Stamp] = map[int64]*schema.Message{}
		}
		tick := r.partial[m.Stamp]
		if tick[m.Seq] = m; m.Type == schema.TypeNode && int64(len(tick)) == m.Messages {
			delete(r.partial, m.Stamp)
			s.apply(r, m, tick)
		}
	}
	return records
}

func (s *site) apply(r *record, heartbeat *schema.Message, tick map[int64]*schema.Message) {
	at := slices.IndexFunc(r.runs, func(known *run) bool { return known.id == heartbeat.Run })
	if at < 0 {
		at, r.runs = len(r.runs), append(r.runs, &run{id: heartbeat.Run, began: time.UnixMicro(heartbeat.TimeUS)})
	}
	its, first := r.runs[at], heartbeat.Seq-heartbeat.Messages+1
	if first <= its.lastSeq {
		r.repeats++
		return
	}
	if first != its.lastSeq+1 {
		s.t.Errorf("%s: run %s goes from message %d to %d", heartbeat.Node, its.id, its.lastSeq, first)
	}
	its.lastSeq = heartbeat.Seq
	if its.ticks++; at != len(r.runs)-1 {
		return // the last words of a killed run, held up in the network
	}
	if r.lastTick.IsZero() {
		r.nodeFromUS = heartbeat.Values.OrZero(schema.CPUUsageUS)
	}
	r.nodeUsedUS, r.lastTick = heartbeat.Values.OrZero(schema.CPUUsageUS)-r.nodeFromUS, time.UnixMicro(heartbeat.TimeUS)
	for seq := first; seq < heartbeat.Seq; seq++ {
		m := tick[seq]
		if m.Type == schema.TypeEvent {
			r.events[event{m.Event, m.ID}]++
		}
		used := int64(m.Values.OrZero(schema.CPUUsageUS))
		if !slices.Contains(r.series[m.ID], m.Incarnation) {
			r.series[m.ID] = append(r.series[m.ID], m.Incarnation)
		} else if used < r.usedUS[m.ID] {
			s.t.Errorf("%s: the counter of %s falls from %d to %d", m.Node, m.ID, r.usedUS[m.ID], used)
		}
		r.usedUS[m.ID] = used
	}
}

// audit holds the stream against the truth, and returns the most ticks that a kill cost.
func (n *node) audit(r *record) (mostLost int) {
	if r == nil {
		n.t.Fatalf("%s is not in the stream", n.name)
	}
	for _, c := range n.all {
		if got, series := r.usedUS[c.id], len(r.series[c.id]); !n.isRight(c, got) || series > 1 && !n.wasForgottenIn(c.life) {
			n.t.Errorf("%s: %s used %d µs, and the stream says %d, in %d series", n.name, c.id, c.Used.Microseconds(), got, series)
		}
	}
	for _, e := range n.promised {
		if count := r.events[e.event]; count > 1 || count == 0 && !n.wasForgotten(e.at) {
			n.t.Errorf("%s: the %s of %s is in the stream %d times", n.name, e.kind, e.id, count)
		}
	}
	var previous time.Time
	for _, killed := range n.endedRuns {
		lost := killed.ticks
		for _, its := range r.runs {
			if its.began.After(previous) && its.began.Before(killed.at) {
				lost -= its.ticks
			}
		}
		if n.wasForgotten(killed.at) {
			lost = 0
		}
		if lost > ticksAtRisk {
			n.t.Errorf("%s: the kill or stop at %s cost %d of %d ticks", n.name, killed.at.Format(time.StampMilli), lost, killed.ticks)
		}
		previous, mostLost = killed.at, max(mostLost, lost)
	}
	return mostLost
}

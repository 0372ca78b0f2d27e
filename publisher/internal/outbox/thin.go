package outbox

import (
	"slices"

	"github.com/usagebus/usagebus/schema"
)

// maxMergedMessages keeps a merged tick well within what a broker queues and a consumer takes.
const maxMergedMessages = 20_000

// merge folds a tick into the next one, so that consumers arrive at the same
// totals and see the same events. It returns nil if that cannot be done.
func merge(older, newer *tick) *tick {
	before, errBefore := older.decode()
	after, errAfter := newer.decode()
	if errBefore != nil || errAfter != nil {
		return nil
	}
	dropped, heartbeat := before[len(before)-1], after[len(after)-1]
	// A run's first tick has the baselines of everything.
	if dropped.Run != heartbeat.Run || dropped.Seq-dropped.Messages <= seqAfterLoss {
		return nil
	}

	type series struct {
		id          string
		incarnation int64
	}
	hasLater := map[series]bool{}
	for _, m := range after {
		hasLater[series{m.ID, m.Incarnation}] = true
	}
	kept := slices.DeleteFunc(before[:len(before)-1], func(m *schema.Message) bool {
		// A sample with no rate is its series' first, which a consumer may need as the baseline.
		isBaseline := m.Values.Has(schema.CPUUsageUS) && !m.Values.Has(schema.CPUCores)
		return m.Type == schema.TypeContainer && hasLater[series{m.ID, m.Incarnation}] && !isBaseline
	})
	messages := slices.Concat(kept, after)
	if len(kept) > 0 && len(messages) > maxMergedMessages {
		return nil
	}

	merged := &tick{first: older.first, id: newer.id}
	var encoder schema.Encoder
	heartbeat.Messages = int64(len(messages))
	// Messages that were lost before or between the two are in the jump in seq, and not in this.
	heartbeat.ThinnedMessages += dropped.ThinnedMessages + dropped.Messages - int64(len(kept))
	heartbeat.MissedWorkload = heartbeat.MissedWorkload || dropped.MissedWorkload
	for i, m := range messages {
		m.Stamp, m.Seq = heartbeat.Stamp, heartbeat.Seq-int64(len(messages)-1-i)
		merged.add(&encoder, m)
	}
	return merged
}

// thin makes room, at the cost of resolution while it can, and of whole ticks after that.
func (s *store) thin() {
	for s.isFull() {
		if at := s.cheapestPair(); at > 0 {
			s.mergeAt(at)
		} else if len(s.entries) > 2 {
			at = s.oldestToDrop()
			s.counts.lost.Add(s.entries[at].ticks())
			s.warn("the outbox is too small for even the events, so its oldest are lost; raise --outbox-size", nil)
			s.removeAt(at)
		} else {
			return
		}
	}
}

// oldestToDrop returns a tick between the oldest and the newest. It spares the last
// of a run while it can, since no later tick of that run would show a jump in seq.
func (s *store) oldestToDrop() int {
	for at := 1; at+1 < len(s.entries); at++ {
		e := &s.entries[at]
		e.endsRun = e.endsRun || s.runOf(e) != s.runOf(&s.entries[at+1])
		if !e.endsRun {
			return at
		}
	}
	return 1
}

// runOf returns the run that took a tick, or "" if it cannot be read.
func (s *store) runOf(e *entry) string {
	t, err := s.load(e)
	if err != nil {
		return ""
	}
	messages, err := t.decode()
	if err != nil {
		return ""
	}
	return messages[0].Run
}

// cheapestPair returns the older of the two neighbours that span the least time
// for their age, or 0. The oldest tick may have reached the broker, so it must stay as it is.
func (s *store) cheapestPair() (at int) {
	newest := s.entries[len(s.entries)-1].id
	var least float64
	for i := 1; i+1 < len(s.entries); i++ {
		older, newer := &s.entries[i], &s.entries[i+1]
		// When only memory is short, what is on disk is in nobody's way.
		frees := s.bytes > s.limit || older.data != nil
		cost := float64(older.ticks()+newer.ticks()) / float64(newest-older.first)
		if frees && !older.pinned && older.size+newer.size <= s.limit/4+2*blockBytes && (at == 0 || cost < least) {
			at, least = i, cost
		}
	}
	return at
}

func (s *store) mergeAt(at int) {
	older, errOlder := s.load(&s.entries[at])
	newer, errNewer := s.load(&s.entries[at+1])
	var merged *tick
	if errOlder == nil && errNewer == nil {
		merged = merge(older, newer)
	}
	if merged == nil {
		s.entries[at].pinned = true
		return
	}
	e := s.write(merged)
	e.pinned = s.entries[at+1].pinned
	s.removeAt(at + 1)
	s.removeAt(at)
	s.insert(at, e)
	s.retrySaves() // a full disk has room now that the two are gone
	s.counts.thinned.Add(1)
	s.warn("the outbox is full, so old ticks are thinned out: totals and events are kept, and resolution is lost", nil)
}

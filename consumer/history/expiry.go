package history

import (
	"cmp"
	"slices"
	"time"
)

// A silent node may be dead, or only cut off with its ticks in its outbox. With its baselines nothing
// is lost when it comes back, so they are kept, but the silent may together weigh no more than
// the living ever did. So a whole fleet outlasts an outage, and nodes that come and go leave memory flat.
const (
	// KeepSilent is the longest that the baselines of a silent node are kept.
	KeepSilent = 7 * 24 * time.Hour
	// minSilentWeight is the room for silent nodes in a small fleet.
	minSilentWeight = 2000
	// silenceGrace lets a node reconnect before it is counted among the silent.
	silenceGrace = 10 * time.Second
)

// weight is about proportional to the memory that a node takes.
func (n *node) weight() int { return 1 + len(n.Series) }

func (n *node) isSilent(now time.Time) bool {
	return now.Sub(n.Heard) > MissedTicks*n.Interval+silenceGrace
}

// Expire forgets the silent nodes that are too old or too many, and returns their names.
func (h *History) Expire(now time.Time) (forgotten []string) {
	living, silentWeight := 0, 0
	if h.expired.IsZero() {
		h.expired = now
	}
	for _, n := range h.nodes {
		// An outage may have begun since the last call, so the living are counted as of then.
		if !n.isSilent(h.expired) {
			living += n.weight()
		}
		if n.isSilent(now) {
			silentWeight += n.weight()
		}
	}
	h.mostLiving, h.expired = max(h.mostLiving, living), now
	room := max(h.mostLiving, minSilentWeight)
	for _, name := range h.longestSilentFirst(now) {
		n := h.nodes[name]
		if silentWeight <= room && now.Sub(n.Heard) <= KeepSilent {
			break
		}
		silentWeight -= n.weight()
		forgotten = append(forgotten, h.forget(name))
	}
	return forgotten
}

// MakeRoom forgets silent nodes, but for one, until there are at most so many nodes and series. It returns their names.
func (h *History) MakeRoom(now time.Time, nodes, series int, spared string) (forgotten []string) {
	for _, name := range h.longestSilentFirst(now) {
		if len(h.nodes) <= nodes && h.series <= series {
			break
		}
		if name != spared {
			forgotten = append(forgotten, h.forget(name))
		}
	}
	return forgotten
}

func (h *History) longestSilentFirst(now time.Time) (names []string) {
	for name, n := range h.nodes {
		if n.isSilent(now) {
			names = append(names, name)
		}
	}
	slices.SortFunc(names, func(a, b string) int { return cmp.Or(h.nodes[a].Heard.Compare(h.nodes[b].Heard), cmp.Compare(a, b)) })
	return names
}

func (h *History) forget(name string) string {
	h.series -= len(h.nodes[name].Series)
	delete(h.nodes, name)
	return name
}

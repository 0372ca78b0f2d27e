package history

import (
	"maps"
	"slices"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/usagebus/usagebus/schema"
)

const (
	// KeepSilent is how long the baselines of a silent node are kept.
	KeepSilent = 7 * 24 * time.Hour
	// MissedTicks is how many heartbeats a node misses before it is silent.
	MissedTicks = 3

	keptRuns = 16
)

// History holds the baselines of every node. The zero value is ready.
type History struct {
	nodes map[string]*node
}

// Apply fills in a whole tick's readings. It reports false, and changes
// nothing, if the tick was applied before or is older than one that was.
func (h *History) Apply(t *Tick) bool {
	beat := t.Heartbeat
	n := h.nodes[beat.Node]
	if n == nil {
		if h.nodes == nil {
			h.nodes = map[string]*node{}
		}
		n = new(node)
		h.nodes[beat.Node] = n
	}
	place := n.place(t)
	if place == repeated {
		return false
	}
	n.apply(t, place)
	return true
}

// Applied reports whether a message belongs to a tick that is already behind.
func (h *History) Applied(m *schema.Message) bool {
	n := h.nodes[m.Node]
	return n != nil && n.applied(m)
}

// Expire forgets the nodes that have been silent for [KeepSilent].
func (h *History) Expire(now time.Time) {
	maps.DeleteFunc(h.nodes, func(_ string, n *node) bool { return now.Sub(n.Time) > KeepSilent })
}

// MarshalMsgpack writes the baselines. Whoever stores them gives the version.
func (h *History) MarshalMsgpack() ([]byte, error) { return msgpack.Marshal(h.nodes) }

// UnmarshalMsgpack reads what MarshalMsgpack wrote.
func (h *History) UnmarshalMsgpack(data []byte) error { return msgpack.Unmarshal(data, &h.nodes) }

// placement is how a tick stands to the node's previous one.
type placement uint8

const (
	follows placement = iota
	repeated
	rebooted
	unrelated // nothing can be said of the time between them
)

// run is how far one start of a publisher got.
type run struct {
	Run    string `msgpack:"run"`
	BootID string `msgpack:"boot_id"`
	Seq    int64  `msgpack:"seq"`
}

func (n *node) applied(m *schema.Message) bool {
	return slices.ContainsFunc(n.Runs, func(r run) bool { return r.Run == m.Run && m.Seq <= r.Seq })
}

func (n *node) place(t *Tick) placement {
	beat := t.Heartbeat
	switch {
	case len(n.Runs) == 0:
		return unrelated
	case n.applied(beat):
		return repeated
	case beat.BootID == n.Runs[0].BootID:
		return n.placeInBoot(beat)
	case beat.BootID == "" || n.Runs[0].BootID == "":
		// The id was unreadable, which is no sign of a reboot.
		return n.placeInBoot(beat)
	case !slices.ContainsFunc(n.Runs, func(r run) bool { return r.BootID == beat.BootID }):
		return rebooted
	case t.Time.Sub(n.Time) > MissedTicks*t.Interval():
		// An earlier boot is alive: two machines shared the name, and the other has stopped.
		return unrelated
	}
	return repeated
}

func (n *node) placeInBoot(beat *schema.Message) placement {
	switch {
	case beat.UptimeUS > n.UptimeUS:
		return follows
	case beat.TimeUS <= n.WallUS:
		return repeated
	case beat.BootID == "":
		return rebooted
	}
	return unrelated // a virtual machine went back to a snapshot
}

// noteRun puts the heartbeat's run first, and reports whether it was not.
func (n *node) noteRun(beat *schema.Message) bool {
	latest := run{Run: beat.Run, BootID: beat.BootID, Seq: beat.Seq}
	if len(n.Runs) > 0 && n.Runs[0].Run == beat.Run {
		n.Runs[0] = latest
		return false
	}
	n.Runs = slices.DeleteFunc(n.Runs, func(r run) bool { return r.Run == beat.Run })
	n.Runs = slices.Insert(n.Runs[:min(len(n.Runs), keptRuns-1)], 0, latest)
	return true
}

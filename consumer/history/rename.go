package history

// isRenamed reports whether a tick is the first under a new name of a node that is known.
//
// Any publisher can name a former node, so the tick must bear the claim out: it has that node's
// boot id, which other nodes cannot read, or it is of a boot that began after that node fell silent.
func (h *History) isRenamed(t *Tick) bool {
	beat := t.Heartbeat
	if beat.FormerNode == "" || beat.FormerNode == beat.Node {
		return false
	}
	former, present := h.nodes[beat.FormerNode], h.nodes[beat.Node]
	if former == nil || former.Renamed || len(former.Runs) == 0 || present != nil && !present.Renamed {
		return false
	}
	if beat.BootID == former.Runs[0].BootID {
		return former.place(t) == follows
	}
	silence := t.Time.Sub(former.Time)
	return former.place(t) == rebooted && silence > MissedTicks*former.Interval
}

// rename moves a node's baselines to another name.
func (h *History) rename(from, to string) {
	n := h.nodes[from]
	h.nodes[to] = n
	h.nodes[from] = &node{Runs: append([]run(nil), n.Runs...), Time: n.Time, Heard: n.Heard, Interval: n.Interval, Renamed: true}
}

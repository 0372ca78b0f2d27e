package chaos

import (
	"fmt"
	"slices"
	"time"

	"github.com/usagebus/usagebus/consumer/usagelog"
)

// holeMargin is how far a hole's ends, which are ticks, may be from what caused it.
const holeMargin = ticksAtRisk * interval

type holeRecord struct {
	Node           string `json:"node"`
	Cause          string `json:"cause"`
	StartUS        int64  `json:"start_us"`
	EndUS          int64  `json:"end_us"`
	UnattributedUS int64  `json:"unattributed_cpu_us"`
}

// checkHoles applies the rule to each gap and each workload. In a report, one note
// stands for many gaps, and one workload's shortfall can hide another's excess.
func (r *rig) checkHoles(accounts []account) {
	var holes []hole
	var admitted time.Duration
	for _, record := range parseLines[holeRecord](r.t, logText(r.log.path(), usagelog.Hole)) {
		h := hole{span: span{time.UnixMicro(record.StartUS), time.UnixMicro(record.EndUS)}, node: record.Node, note: fmt.Sprintf("%+v", record)}
		if err := h.findCause(accounts, holeMargin); err != nil {
			r.t.Error(err)
		}
		holes = append(holes, h)
		admitted += time.Duration(record.UnattributedUS) * time.Microsecond
	}
	r.t.Logf("holes: %d, in which at least %v cannot be attributed", len(holes), admitted)
	holes = append(holes, r.gapsBetweenNames()...)

	for _, kind := range usageKinds {
		logged := loggedCPU(r.t, r.log.path(), kind)
		for _, n := range r.nodes {
			gaps := n.gapsAmong(holes)
			for _, c := range n.all {
				got, want := logged[c.id], c.Used.Microseconds()
				if got > want || got < want && !gaps.overlap(c.life.orUntilNow(), holeMargin) {
					r.t.Errorf("%s used %d µs from %s, and the log's %ss have %d, which no hole explains", c.id, want, c.life.from.Format(time.StampMilli), kind, got)
				}
			}
		}
	}
}

type windowRecord struct {
	Node    string `json:"node"`
	FirstUS int64  `json:"first_us"`
}

// gapsBetweenNames is for a node that went on under a name which the log could not tie to its last. A report calls the
// old name silent from then on. Here that counts only until a later name has records, or it would excuse the whole run.
func (r *rig) gapsBetweenNames() (gaps []hole) {
	awaited, damage := usagelog.ReadAwaited(r.log.path())
	if damage != nil {
		r.t.Fatal(damage)
	}
	windows := parseLines[windowRecord](r.t, logText(r.log.path(), usagelog.Window))
	for _, a := range awaited {
		for _, n := range r.nodes {
			at := slices.Index(n.names, a.Node)
			next := slices.IndexFunc(windows, func(w windowRecord) bool { return slices.Contains(n.names[at+1:], w.Node) })
			if a.IsOverdue && at >= 0 && next >= 0 {
				gaps = append(gaps, hole{node: a.Node, span: span{time.UnixMicro(a.LoggedUS), time.UnixMicro(windows[next].FirstUS)}})
			}
		}
	}
	return gaps
}

// gapsAmong returns the times of the holes that may be this node's.
func (n *node) gapsAmong(holes []hole) (gaps spans) {
	for _, h := range holes {
		if h.node == "" || slices.Contains(n.names, h.node) {
			gaps = append(gaps, h.span)
		}
	}
	return gaps
}

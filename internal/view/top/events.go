package top

import (
	"cmp"
	"strconv"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

type event struct {
	what            schema.Event
	name            string
	about           target
	seq             int64
	unix, cpu, peak float64
}

func newEvent(e *fleet.Event) event {
	m := &e.Message
	return event{
		what: m.Event, name: cmp.Or(m.Name, m.ID, m.Node), about: target{m.Tenant, m.Node, m.ID}, seq: m.Seq,
		unix: float64(e.Time.UnixMicro()) / 1e6, cpu: figureOf(&m.Values, schema.CPUUsageUS) / 1e6, peak: figureOf(&m.Values, schema.MemPeakBytes),
	}
}

var eventKind = kind[event]{
	columns: []column[event]{
		{title: "NAME", width: 16, text: func(e *event) string { return e.name }},
		{title: "TENANT", rank: 1, width: 10, text: func(e *event) string { return e.about.tenant }},
		{title: "NODE", rank: 2, text: func(e *event) string { return e.about.node }, redundant: oneNode},
		{title: "TIME", width: 8, unit: clock, figure: func(e *event) float64 { return e.unix }},
		{title: "EVENT", text: func(e *event) string { return string(e.what) }, look: func(e *event) style {
			return map[schema.Event]style{schema.EventStart: good, schema.EventOOM: hot}[e.what]
		}},
		{title: "CPU-TIME", rank: 3, width: 8, unit: cpuTime, figure: func(e *event) float64 { return e.cpu }},
		{title: "PEAK-MEM", rank: 4, width: 8, unit: bytes, figure: func(e *event) float64 { return e.peak }},
	},
	sorted: "time",
	all:    func(s *snapshot) []event { return s.events },
	// Of two events in one tick, the later has the id that sorts first.
	identity: func(e *event) target { return target{node: e.about.node, id: strconv.FormatInt(1<<62-e.seq, 10)} },
	about:    func(e *event) target { return e.about },
	words: func(dst []string, e *event) []string {
		return append(dst, e.name, string(e.what), e.about.tenant, e.about.node, e.about.id)
	},
}

package web

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

type eventRow struct {
	Key        string       `json:"key"`
	Time       int64        `json:"time"`
	Event      schema.Event `json:"event"`
	Node       string       `json:"node"`
	Tenant     string       `json:"tenant"`
	ID         string       `json:"id"`
	Name       string       `json:"name"`
	CPUSeconds float64      `json:"cpuSeconds"`
	MemPeak    *float64     `json:"memPeak"`
}

var eventTable = table[*fleet.Event, eventRow]{
	usual: "time",
	columns: map[string]func(*fleet.Event) rank{
		"time":   func(e *fleet.Event) rank { return rank{number: float64(e.Time.UnixMicro())} },
		"event":  func(e *fleet.Event) rank { return rank{text: string(e.Message.Event)} },
		"name":   func(e *fleet.Event) rank { return rank{text: e.Message.Name} },
		"tenant": func(e *fleet.Event) rank { return rank{text: e.Message.Tenant} },
		"node":   func(e *fleet.Event) rank { return rank{text: e.Message.Node} },
	},
	tie: func(a, b *fleet.Event) int {
		return cmp.Or(b.Time.Compare(a.Time), strings.Compare(a.Message.Node, b.Message.Node), cmp.Compare(b.Message.Seq, a.Message.Seq))
	},
	row: func(e *fleet.Event) eventRow {
		m := &e.Message
		return eventRow{
			Key: fmt.Sprint(m.Node, "/", m.Run, "/", m.Seq), Time: e.Time.Unix(), Event: m.Event,
			Node: m.Node, Tenant: m.Tenant, ID: m.ID, Name: cmp.Or(m.Name, m.ID),
			CPUSeconds: m.Values.OrZero(schema.CPUUsageUS) / 1e6, MemPeak: optional(&m.Values, schema.MemPeakBytes),
		}
	},
}

func showEvents(view *fleet.View, q query) (list[eventRow], error) {
	var events []*fleet.Event
	for i := range view.Events {
		if m := &view.Events[i].Message; q.within(m.Node, m.Tenant, m.ID) && q.matches(string(m.Event), m.Name, m.Tenant, m.Node, m.ID) {
			events = append(events, &view.Events[i])
		}
	}
	return eventTable.list(events, q)
}

package web

import (
	"strings"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

type nodeRow struct {
	Node       string    `json:"node"`
	Silent     bool      `json:"silent"`
	Time       int64     `json:"time"`
	Uptime     int64     `json:"uptime"` // seconds
	Containers int       `json:"containers"`
	CPU        *float64  `json:"cpu"`
	CPUCount   *float64  `json:"cpuCount"`
	Mem        float64   `json:"mem"`
	MemTotal   *float64  `json:"memTotal"`
	Load       *float64  `json:"load"`
	IO         float64   `json:"io"`
	Net        float64   `json:"net"`
	Spark      []float32 `json:"spark"`
}

var nodeTable = table[*fleet.Node, nodeRow]{
	usual: "name",
	columns: map[string]func(*fleet.Node) rank{
		"name": func(n *fleet.Node) rank {
			if n.Silent { // comes first, as it needs looking at
				return rank{1, n.Heartbeat.Node}
			}
			return rank{0, n.Heartbeat.Node}
		},
		"containers": func(n *fleet.Node) rank { return rank{number: float64(len(n.Containers))} },
		"cpu": func(n *fleet.Node) rank {
			return rank{number: ratio(n.Heartbeat.Values.OrZero(schema.CPUCores), n.Heartbeat.Values.OrZero(schema.CPUCount))}
		},
		"mem": func(n *fleet.Node) rank {
			return rank{number: ratio(n.MemUsedBytes(), n.Heartbeat.Values.OrZero(schema.MemTotalBytes))}
		},
		"load":   func(n *fleet.Node) rank { return rank{number: n.Heartbeat.Values.OrZero(schema.Load1)} },
		"io":     func(n *fleet.Node) rank { return rank{number: n.Rates.IOBytes} },
		"net":    func(n *fleet.Node) rank { return rank{number: n.Rates.NetBytes} },
		"uptime": func(n *fleet.Node) rank { return rank{number: float64(n.Heartbeat.UptimeUS)} },
	},
	tie: func(a, b *fleet.Node) int { return strings.Compare(a.Heartbeat.Node, b.Heartbeat.Node) },
	row: nodeRowOf,
}

func nodeRowOf(n *fleet.Node) nodeRow {
	values := &n.Heartbeat.Values
	return nodeRow{
		Node: n.Heartbeat.Node, Silent: n.Silent, Time: n.Time.Unix(), Uptime: n.Heartbeat.UptimeUS / 1e6, Containers: len(n.Containers),
		CPU: optional(values, schema.CPUCores), CPUCount: optional(values, schema.CPUCount),
		Mem: n.MemUsedBytes(), MemTotal: optional(values, schema.MemTotalBytes),
		Load: optional(values, schema.Load1), IO: n.Rates.IOBytes, Net: n.Rates.NetBytes, Spark: cpuSpark(&n.Trace),
	}
}

func showNodes(view *fleet.View, q query) (list[nodeRow], error) {
	var nodes []*fleet.Node
	for name, n := range view.Nodes {
		if q.matches(name) {
			nodes = append(nodes, n)
		}
	}
	return nodeTable.list(nodes, q)
}

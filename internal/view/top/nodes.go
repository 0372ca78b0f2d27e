package top

import (
	"time"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

type node struct {
	name string
	// state is "up", or says since when the node is silent. A silent one has no figures.
	state string
	usage
	containers, load, uptime float64
	rates                    fleet.Rates
	trouble                  trouble
}

const up = "up"

func newNode(name string, n *fleet.Node) node {
	values := &n.Heartbeat.Values
	row := node{name: name, state: up, uptime: float64(n.Heartbeat.UptimeUS) / 1e6, containers: float64(len(n.Containers))}
	if n.Silent {
		values, row.state, row.uptime, row.containers = new(schema.Values), "silent "+n.Time.Format(time.TimeOnly), absent, absent
	}
	row.usage = usage{
		trace: &n.Trace, window: windowOf(n.Time, time.Duration(n.Heartbeat.IntervalUS)*time.Microsecond),
		cpu: figureOf(values, schema.CPUCores), cpuCeiling: figureOf(values, schema.CPUCount),
		mem: absent, memCeiling: figureOf(values, schema.MemTotalBytes),
	}
	if values.Has(schema.MemAvailableBytes) {
		row.mem = n.MemUsedBytes()
	}
	row.load, row.rates = figureOf(values, schema.Load1), knownRates(n.Rates, values)
	return row
}

var nodeKind = kind[node]{
	columns: []column[node]{
		{title: "NODE", width: 16, text: func(n *node) string { return n.name }},
		{title: "STATE", rank: 1, width: 15, text: func(n *node) string { return n.state },
			redundant: func(s *snapshot, _ target) bool { return s.silent == 0 },
			look: func(n *node) style {
				if n.state == up {
					return good
				}
				return hot
			}},
		{title: "CTRS", rank: 3, width: 5, unit: count, figure: func(n *node) float64 { return n.containers }},
		{title: "CPU", rank: 2, width: 5, unit: cores, figure: func(n *node) float64 { return n.cpu }},
		{title: "CPUS", rank: 5, width: 4, unit: count, figure: func(n *node) float64 { return n.cpuCeiling }},
		{title: "TREND", rank: 4, trend: func(n *node, width int, zoom int64) string {
			if n.state != up {
				return spaces(width)
			}
			return cpuInk.of(sparkline(n.series(cpuOf, zoom), width, n.cpuCeiling))
		}},
		{title: "CPU%", unit: percent, gauge: heat, figure: func(n *node) float64 { return ratio(n.cpu, n.cpuCeiling) }},
		{title: "MEM", rank: 2, width: 6, unit: bytes, figure: func(n *node) float64 { return n.mem }},
		{title: "TOTAL", rank: 6, width: 6, unit: bytes, figure: func(n *node) float64 { return n.memCeiling }},
		{title: "MEM%", unit: percent, gauge: heat, figure: func(n *node) float64 { return ratio(n.mem, n.memCeiling) }},
		{title: "LOAD", rank: 7, width: 6, unit: cores, figure: func(n *node) float64 { return n.load }},
		{title: "IO/S", rank: 8, width: 6, unit: bytes, figure: func(n *node) float64 { return n.rates.IOBytes }},
		{title: "NET/S", rank: 9, width: 6, unit: bytes, figure: func(n *node) float64 { return n.rates.NetBytes }},
		{title: "UPTIME", rank: 10, width: 7, unit: seconds, figure: func(n *node) float64 { return n.uptime }},
	},
	sorted:   "cpu%",
	all:      func(s *snapshot) []node { return s.nodes },
	identity: func(n *node) target { return target{node: n.name} },
	about:    func(n *node) target { return target{node: n.name} },
	words:    func(dst []string, n *node) []string { return append(dst, n.name, n.state) },
	group:    func(n *node) int { return last(n.state == up) },
	trouble:  func(n *node) trouble { return n.trouble },
	preview:  func(n *node, a area) []string { return titled(n.name, a, n.sideBySide) },
}

// last is the group of a row that goes after the others.
func last(after bool) int {
	if after {
		return 1
	}
	return 0
}

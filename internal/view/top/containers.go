package top

import (
	"cmp"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

type container struct {
	name, tenant, node, id string
	usage
	memRatio, pids, kills, age float64
	rates                      fleet.Rates
	trouble                    trouble
	sample                     *schema.Message
}

func newContainer(c *fleet.Container, w window) container {
	m, values := &c.Sample, &c.Sample.Values
	row := container{
		name: cmp.Or(m.Name, m.ID), tenant: m.Tenant, node: m.Node, id: m.ID, sample: m, rates: knownRates(c.Rates, values),
		usage: usage{
			trace: &c.Trace, window: w,
			cpu: figureOf(values, schema.CPUCores), cpuCeiling: figureOf(values, schema.CPULimitCores),
			mem: figureOf(values, schema.MemWorkingSetBytes), memCeiling: figureOf(values, schema.MemLimitBytes),
		},
		memRatio: figureOf(values, schema.MemLimitRatio), pids: figureOf(values, schema.Pids), kills: figureOf(values, schema.OOMKills), age: absent,
	}
	if m.StartUptimeUS > 0 {
		row.age = float64(m.UptimeUS-m.StartUptimeUS) / 1e6
	}
	return row
}

// knownRates makes absent the rates of counters that a sample lacks.
func knownRates(rates fleet.Rates, values *schema.Values) fleet.Rates {
	if !values.Has(schema.IOReadBytes) {
		rates.IOBytes = absent
	}
	if !values.Has(schema.NetRxBytes) {
		rates.NetBytes = absent
	}
	if values.OrZero(schema.CPUPeriods) == 0 {
		rates.Throttled = absent
	}
	return rates
}

func oneNode(s *snapshot, scope target) bool { return scope.node != "" || len(s.nodes) == 1 }

var containerKind = kind[container]{
	columns: []column[container]{
		{title: "NAME", width: 15, text: func(c *container) string { return c.name }},
		{title: "TENANT", rank: 2, width: 9, text: func(c *container) string { return c.tenant },
			redundant: func(_ *snapshot, scope target) bool { return scope.tenant != "" }},
		{title: "NODE", rank: 3, text: func(c *container) string { return c.node }, redundant: oneNode},
		{title: "CPU", width: 5, unit: cores, figure: func(c *container) float64 { return c.cpu }},
		{title: "TREND", rank: 4, trend: func(c *container, width int, zoom int64) string {
			floor := 1.0
			if c.cpuCeiling < floor {
				floor = c.cpuCeiling
			}
			return cpuInk.of(sparkline(c.series(cpuOf, zoom), width, floor))
		}},
		{title: "CPU/LIM", rank: 1, unit: percent, figure: func(c *container) float64 { return ratio(c.cpu, c.cpuCeiling) },
			look: func(c *container) style { return pinch(ratio(c.cpu, c.cpuCeiling), normal) }},
		{title: "THROT", rank: 5, width: 6, unit: percent, figure: func(c *container) float64 { return c.rates.Throttled },
			look: func(*container) style { return warm }},
		{title: "MEM", width: 6, unit: bytes, figure: func(c *container) float64 { return c.mem }},
		{title: "MEM/LIM", rank: 1, unit: percent, gauge: heat, figure: func(c *container) float64 { return c.memRatio }},
		{title: "IO/S", rank: 6, width: 6, unit: bytes, figure: func(c *container) float64 { return c.rates.IOBytes }},
		{title: "NET/S", rank: 7, width: 6, unit: bytes, figure: func(c *container) float64 { return c.rates.NetBytes }},
		{title: "OOM", rank: 8, width: 4, unit: count, figure: func(c *container) float64 { return c.kills },
			look: func(*container) style { return hot }},
		{title: "PIDS", rank: 10, width: 6, unit: count, figure: func(c *container) float64 { return c.pids }},
		{title: "AGE", rank: 9, width: 7, unit: seconds, figure: func(c *container) float64 { return c.age }},
	},
	sorted:   "cpu",
	all:      func(s *snapshot) []container { return s.containers },
	identity: func(c *container) target { return target{node: c.node, id: c.id} },
	about:    func(c *container) target { return target{c.tenant, c.node, c.id} },
	words: func(dst []string, c *container) []string {
		return append(dst, c.name, c.tenant, c.node, c.id, c.sample.Group, c.sample.Image, c.sample.Runtime)
	},
	trouble: func(c *container) trouble { return c.trouble },
	preview: func(c *container, a area) []string { return titled(c.name, a, c.sideBySide) },
}

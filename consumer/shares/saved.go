package shares

import (
	"time"

	"github.com/usagebus/usagebus/internal/platform/stored"
)

var stateFormat stored.Format[savedState]

type savedState struct {
	Basis string               `msgpack:"basis"`
	Tick  int64                `msgpack:"tick"`
	Open  time.Time            `msgpack:"open"`
	Nodes map[string]savedNode `msgpack:"nodes"`
}

type savedNode struct {
	Heard    time.Time     `msgpack:"heard"`
	Due      time.Time     `msgpack:"due"`
	Interval time.Duration `msgpack:"interval"`
	Periods  []savedPeriod `msgpack:"periods"`
}

type savedPeriod struct {
	End      time.Time               `msgpack:"end"`
	SpanUS   float64                 `msgpack:"span_us"`
	CPUCount float64                 `msgpack:"cpu_count"`
	MemTotal float64                 `msgpack:"mem_total"`
	Tenants  map[string]savedHolding `msgpack:"tenants"`
	Rest     savedHolding            `msgpack:"rest"`
}

type savedHolding struct {
	UsedUS     float64 `msgpack:"used_us"`
	AllocCores float64 `msgpack:"alloc_cores"`
	MemBytes   float64 `msgpack:"mem_bytes"`
}

// Save implements [consumer.Machine].
func (m *Machine) Save() ([]byte, error) {
	saved := savedState{Basis: string(m.config.Basis), Tick: m.state.Tick, Open: m.state.Open, Nodes: make(map[string]savedNode, len(m.state.Nodes))}
	for name, n := range m.state.Nodes {
		saved.Nodes[name] = n.saved()
	}
	return stateFormat.Marshal(&saved)
}

// Restore implements [consumer.Machine]. Ticks go on under another basis or interval.
func (m *Machine) Restore(data []byte) error {
	saved, err := stateFormat.Unmarshal(data)
	if err != nil {
		return err
	}
	m.state.Tick = saved.Tick
	if !saved.Open.IsZero() {
		m.state.Open = m.endOf(saved.Open)
	}
	if Basis(saved.Basis) == m.config.Basis {
		for name, n := range saved.Nodes {
			m.state.Nodes[name] = n.restored()
		}
	}
	return nil
}

func (n *node) saved() savedNode {
	saved := savedNode{Heard: n.Heard, Due: n.Due, Interval: n.Interval}
	for _, p := range n.Periods {
		tenants := make(map[string]savedHolding, len(p.Tenants))
		for tenant, h := range p.Tenants {
			tenants[tenant] = savedHolding(h)
		}
		saved.Periods = append(saved.Periods, savedPeriod{
			End: p.End, SpanUS: p.SpanUS, CPUCount: p.CPUCount, MemTotal: p.MemTotal, Tenants: tenants, Rest: savedHolding(p.Rest),
		})
	}
	return saved
}

func (saved savedNode) restored() *node {
	n := &node{Heard: saved.Heard, Due: saved.Due, Interval: saved.Interval}
	for _, p := range saved.Periods {
		tenants := make(map[string]holding, len(p.Tenants))
		for tenant, h := range p.Tenants {
			tenants[tenant] = holding(h)
		}
		n.Periods = append(n.Periods, &period{
			End: p.End, SpanUS: p.SpanUS, CPUCount: p.CPUCount, MemTotal: p.MemTotal, Tenants: tenants, Rest: holding(p.Rest),
		})
	}
	return n
}

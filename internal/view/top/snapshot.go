package top

import (
	"cmp"
	"time"

	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

// snapshot is the fleet at one time, so rows keep their order between two
// refreshes. Traces and samples are not copied: use them within [fleet.Fleet.Read].
type snapshot struct {
	time     time.Time
	interval time.Duration // the shortest of the live nodes'
	basis    shares.Basis

	containers []container
	tenants    []tenant
	nodes      []node
	alerts     []alert
	events     []event

	silent, firing, realTenants int
	cpu, cpuTotal               float64
	mem, memTotal               float64
}

// target names a container, a node or a tenant, and so the containers in it.
type target struct{ tenant, node, id string }

// trouble is the worst that fires about something.
type trouble uint8

const (
	calm trouble = iota
	information
	warning
	critical
)

// take reuses the snapshot's memory.
func (s *snapshot) take(v *fleet.View, sharesInterval time.Duration) {
	*s = snapshot{
		time: v.Time, basis: v.Shares.Basis, realTenants: len(v.Shares.Tenants()), firing: len(v.Firing),
		containers: s.containers[:0], tenants: s.tenants[:0], nodes: s.nodes[:0], alerts: s.alerts[:0], events: s.events[:0],
	}
	troubles := s.takeAlerts(v)
	for name, n := range v.Nodes {
		row := newNode(name, n)
		row.trouble = troubles[target{node: name}]
		if s.nodes = append(s.nodes, row); n.Silent {
			s.silent++
			continue
		}
		interval := time.Duration(n.Heartbeat.IntervalUS) * time.Microsecond
		s.interval = min(cmp.Or(s.interval, interval), interval)
		values := &n.Heartbeat.Values
		s.cpu, s.cpuTotal = s.cpu+values.OrZero(schema.CPUCores), s.cpuTotal+values.OrZero(schema.CPUCount)
		s.mem, s.memTotal = s.mem+n.MemUsedBytes(), s.memTotal+values.OrZero(schema.MemTotalBytes)
		for _, c := range n.Containers {
			s.containers = append(s.containers, newContainer(c, row.window))
			if row.trouble != calm {
				s.containers[len(s.containers)-1].trouble = troubles[target{node: name, id: c.Sample.ID}]
			}
		}
	}
	members := make(map[string]int, len(v.Shares.Rows))
	for i := range s.containers {
		members[s.containers[i].tenant]++
	}
	for _, row := range v.Shares.Rows {
		s.tenants = append(s.tenants, tenant{
			Row: row, containers: members[row.Tenant], trouble: troubles[target{tenant: row.Tenant}],
			trace: v.Tenants[row.Tenant], window: windowOf(v.Shares.Time, sharesInterval),
		})
	}
	for i := range v.Events {
		s.events = append(s.events, newEvent(&v.Events[i]))
	}
}

func (s *snapshot) takeAlerts(v *fleet.View) map[target]trouble {
	troubles := map[target]trouble{}
	for _, a := range v.Firing {
		row := newAlert(a)
		s.alerts = append(s.alerts, row)
		for _, about := range [...]target{{tenant: row.about.tenant}, {node: row.about.node}, {node: row.about.node, id: row.about.id}} {
			troubles[about] = max(troubles[about], row.trouble)
		}
	}
	for _, a := range v.Resolved {
		s.alerts = append(s.alerts, newAlert(a))
	}
	return troubles
}

// freeze copies the samples too, for a snapshot that is kept.
func (s *snapshot) freeze() {
	samples := make([]schema.Message, len(s.containers))
	for i := range s.containers {
		samples[i] = *s.containers[i].sample
		s.containers[i].sample = &samples[i]
	}
}

func (s *snapshot) container(of target) *container {
	for i := range s.containers {
		if c := &s.containers[i]; c.id == of.id && c.node == of.node {
			return c
		}
	}
	return nil
}

func windowOf(end time.Time, interval time.Duration) window {
	return window{end: end.Unix(), interval: max(1, int64((interval+time.Second-1)/time.Second)), zoom: 1}
}

package web

import (
	"cmp"
	"slices"
	"strings"

	"github.com/usagebus/usagebus/consumer/shares"
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

// containersView has the past of the node or the tenant that the list is narrowed to.
type containersView struct {
	Containers list[containerRow] `json:"containers"`
	Node       *nodeRow           `json:"node"`
	NodePast   usagePast          `json:"nodePast,omitzero"`
	Tenant     *sharePast         `json:"tenant"`
	Alerts     []alertRow         `json:"alerts"`
}

type containerRow struct {
	Node      string    `json:"node"`
	ID        string    `json:"id"`
	Name      string    `json:"name"`
	Tenant    string    `json:"tenant"`
	CPU       *float64  `json:"cpu"`
	CPULimit  *float64  `json:"cpuLimit"`
	Throttled float64   `json:"throttled"`
	Mem       *float64  `json:"mem"`
	MemLimit  *float64  `json:"memLimit"`
	MemRatio  *float64  `json:"memRatio"`
	IO        float64   `json:"io"`
	Net       float64   `json:"net"`
	Spark     []float32 `json:"spark"`
}

var containerTable = table[*fleet.Container, containerRow]{
	usual: "cpu",
	columns: map[string]func(*fleet.Container) rank{
		"name":      func(c *fleet.Container) rank { return rank{text: c.Sample.Name} },
		"tenant":    func(c *fleet.Container) rank { return rank{text: c.Sample.Tenant} },
		"node":      func(c *fleet.Container) rank { return rank{text: c.Sample.Node} },
		"cpu":       byField(schema.CPUCores),
		"mem":       byField(schema.MemWorkingSetBytes),
		"memRatio":  byField(schema.MemLimitRatio),
		"throttled": func(c *fleet.Container) rank { return rank{number: c.Rates.Throttled} },
		"io":        func(c *fleet.Container) rank { return rank{number: c.Rates.IOBytes} },
		"net":       func(c *fleet.Container) rank { return rank{number: c.Rates.NetBytes} },
	},
	tie: func(a, b *fleet.Container) int {
		return cmp.Or(strings.Compare(a.Sample.ID, b.Sample.ID), strings.Compare(a.Sample.Node, b.Sample.Node))
	},
	row: containerRowOf,
}

func byField(field schema.Field) func(*fleet.Container) rank {
	return func(c *fleet.Container) rank { return rank{number: c.Sample.Values.OrZero(field)} }
}

func containerRowOf(c *fleet.Container) containerRow {
	s, values := &c.Sample, &c.Sample.Values
	return containerRow{
		Node: s.Node, ID: s.ID, Name: cmp.Or(s.Name, s.ID), Tenant: s.Tenant,
		CPU: optional(values, schema.CPUCores), CPULimit: optional(values, schema.CPULimitCores), Throttled: c.Rates.Throttled,
		Mem: optional(values, schema.MemWorkingSetBytes), MemLimit: optional(values, schema.MemLimitBytes), MemRatio: optional(values, schema.MemLimitRatio),
		IO: c.Rates.IOBytes, Net: c.Rates.NetBytes, Spark: cpuSpark(&c.Trace),
	}
}

// within reports whether something lies in the node, tenant and container that the query names.
func (q query) within(node, tenant, id string) bool {
	return (q.node == "" || q.node == node) && (q.tenant == "" || q.tenant == tenant) && (q.id == "" || q.id == id)
}

func showContainers(view *fleet.View, q query) (v containersView, err error) {
	var containers []*fleet.Container
	for c := range view.Containers() {
		if s := &c.Sample; q.within(s.Node, s.Tenant, s.ID) && q.matches(s.Name, s.Tenant, s.Node, s.ID, s.Group, s.Image, s.Runtime) {
			containers = append(containers, c)
		}
	}
	if n := view.Nodes[q.node]; n != nil {
		v.Node, v.NodePast = new(nodeRowOf(n)), usagePastOf(&n.Trace)
	}
	if i := slices.IndexFunc(view.Shares.Rows, func(r shares.Row) bool { return r.Tenant == q.tenant }); i >= 0 {
		v.Tenant = new(sharePastOf(view, &view.Shares.Rows[i]))
	}
	if q.node != "" || q.tenant != "" {
		v.Alerts = headlines(view, q)
	}
	v.Containers, err = containerTable.list(containers, q)
	return v, err
}

// containerView is one container. If it is not running, there are only its events and alerts.
type containerView struct {
	Container *containerRow  `json:"container"`
	Past      usagePast      `json:"past"`
	Age       int64          `json:"age,omitzero"` // seconds
	Facts     []fact         `json:"facts"`
	Measures  []measure      `json:"measures"`
	Events    list[eventRow] `json:"events"`
	Alerts    []alertRow     `json:"alerts"`
}

type fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

type measure struct {
	Name  string  `json:"name"`
	Value float64 `json:"value"`
	Unit  string  `json:"unit"`
	Help  string  `json:"help"`
}

func showContainer(view *fleet.View, q query) (v containerView, err error) {
	v.Alerts = headlines(view, q)
	v.Events, err = showEvents(view, q)
	n := view.Nodes[q.node]
	if n == nil || n.Containers[q.id] == nil {
		return v, err
	}
	c := n.Containers[q.id]
	s := &c.Sample
	v.Container, v.Past = new(containerRowOf(c)), usagePastOf(&c.Trace)
	if s.StartUptimeUS > 0 {
		v.Age = (s.UptimeUS - s.StartUptimeUS) / 1e6
	}
	v.Facts = []fact{{"id", s.ID}, {"runtime", s.Runtime}, {"image", s.Image}, {"group", s.Group}, {"source", s.Source}, {"cgroup", s.Cgroup}}
	for _, label := range s.Labels {
		v.Facts = append(v.Facts, fact{label.Key, label.Value})
	}
	v.Facts = slices.DeleteFunc(v.Facts, func(f fact) bool { return f.Value == "" })
	for field, value := range s.Values.All() {
		row := field.Definition()
		v.Measures = append(v.Measures, measure{row.Name, value, string(row.Unit), row.Help})
	}
	return v, err
}

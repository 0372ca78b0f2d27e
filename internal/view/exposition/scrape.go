package exposition

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

const (
	chunkBytes      = 64 << 10
	usualLabelBytes = 256
)

// series is what one container, node or tenant gives to all its families.
type series struct {
	labels          labels
	values          schema.Values
	timeUS, startUS int64
	silent          bool
	fairShare       float64
}

// scrape is a copy of a fleet, so that a slow reader holds nobody up.
type scrape struct {
	containers, nodes, tenants []series
	chunk                      []byte
}

func (s *scrape) take(view *fleet.View, only []string, boots boots) {
	s.containers, s.nodes, s.tenants = s.containers[:0], s.nodes[:0], s.tenants[:0]
	var nodes []*fleet.Node
	containers := 0
	for name, node := range view.Nodes {
		if len(only) == 0 || slices.Contains(only, name) {
			nodes, containers = append(nodes, node), containers+len(node.Containers)
		}
	}
	s.containers = slices.Grow(s.containers, containers) // at once, as growing would take five times the memory
	for _, node := range nodes {
		s.takeNode(node, boots.of(node))
	}
	if len(only) > 0 {
		return
	}
	for _, row := range view.Shares.Rows {
		t := next(&s.tenants)
		t.labels, t.fairShare = t.labels.with("tenant", row.Tenant), row.FairShare
		t.values.Set(schema.Weight, row.Weight)
		t.values.Set(schema.CPUCores, row.Amount[schema.CPU])
		t.values.Set(schema.MemBytes, row.Amount[schema.Memory])
		t.values.Set(schema.CPUShare, row.Share[schema.CPU])
		t.values.Set(schema.MemShare, row.Share[schema.Memory])
		t.values.Set(schema.MaxShare, row.MaxShare())
	}
}

func (s *scrape) takeNode(node *fleet.Node, bootUS int64) {
	n := next(&s.nodes)
	if n.labels, n.silent = n.labels.with("node", node.Heartbeat.Node), node.Silent; node.Silent {
		return
	}
	n.values, n.startUS = node.Heartbeat.Values, bootUS
	for _, container := range node.Containers {
		c, sample := next(&s.containers), &container.Sample
		c.labels, c.values, c.timeUS = c.labels.ofContainer(sample, container.PublishedTenant), sample.Values, node.Time.UnixMicro()
		if sample.StartUptimeUS > 0 {
			c.startUS = bootUS + sample.StartUptimeUS
		}
	}
}

// next adds an empty series, with the room that an earlier scrape left for labels.
func next(list *[]series) *series {
	*list = slices.Grow(*list, 1)[:len(*list)+1]
	last := &(*list)[len(*list)-1]
	*last = series{labels: slices.Grow(last.labels[:0], usualLabelBytes)}
	return last
}

// write formats the text itself, as client_golang would build and sort an object for every sample.
func (s *scrape) write(w io.Writer, subjects []Subject) error {
	lists := map[Subject][]series{Container: s.containers, Node: s.nodes, Tenant: s.tenants}
	s.chunk = s.chunk[:0]
	for _, subject := range Subjects {
		if len(subjects) > 0 && !slices.Contains(subjects, subject) {
			continue
		}
		for _, f := range families[subject] {
			if err := s.writeFamily(w, f, lists[subject]); err != nil {
				return err
			}
		}
	}
	_, err := w.Write(s.chunk)
	return err
}

func (s *scrape) writeFamily(w io.Writer, f family, list []series) error {
	out, prefix, described := s.chunk, f.name+"{"+f.constant, false
	for i := range list {
		value, present := f.value(&list[i])
		if !present {
			continue
		}
		if !described {
			out, described = fmt.Appendf(out, "# HELP %s %s.\n# TYPE %[1]s %[3]s\n", f.name, f.help, f.kind), true
		}
		out = append(append(append(out, prefix...), list[i].labels...), "} "...)
		if out = append(appendNumber(out, value), '\n'); len(out) >= chunkBytes {
			if _, err := w.Write(out); err != nil {
				return err
			}
			out = out[:0]
		}
	}
	s.chunk = out
	return nil
}

func appendNumber(out []byte, value float64) []byte {
	if whole := int64(value); float64(whole) == value {
		return strconv.AppendInt(out, whole, 10)
	}
	return strconv.AppendFloat(out, value, 'g', -1, 64)
}

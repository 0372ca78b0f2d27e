package usagelog

import (
	"errors"

	"github.com/usagebus/usagebus/consumer/meter"
	"github.com/usagebus/usagebus/schema"
)

// Restore implements [consumer.Machine].
func (l *Machine) Restore(data []byte) error {
	saved, err := format.Unmarshal(data)
	if err != nil {
		return err
	}
	l.state = state{Nodes: map[string]*node{}, LookAt: saved.LookAt, BeganUS: saved.BeganUS}
	for name, n := range saved.Nodes {
		if l.state.Nodes[name], err = n.restore(); err != nil {
			return err
		}
	}
	if l.state.BeganUS == 0 && !saved.LookAt.IsZero() {
		// Version 1 does not say when it began, but it ran until then.
		l.state.BeganUS = saved.LookAt.Add(-lookEvery).UnixMicro()
	}
	for _, d := range saved.Departed {
		l.state.Departed = append(l.state.Departed, departed(d))
	}
	for _, h := range saved.Refused {
		l.state.Refused = append(l.state.Refused, hole{node: h.Node, cause: Refused, startUS: h.StartUS, endUS: h.EndUS})
	}
	l.adoptCounters(saved.Counters)
	l.resume()
	return l.send()
}

func (saved *savedNode) restore() (*node, error) {
	n := &node{
		Name: saved.Name, Heard: saved.Heard, Interval: saved.Interval, LastUS: saved.LastUS, Opened: saved.Opened,
		Late: saved.Late, Stopped: saved.Stopped, Logged: logged(saved.Logged),
	}
	for at, open := range saved.Open {
		n.Open[at] = period{StartUS: open.StartUS, EndUS: open.EndUS, Batch: open.Batch}
	}
	err := saved.Own.restoreTo(&n.Own)
	for i := range saved.Series {
		s := new(series)
		err = errors.Join(err, saved.Series[i].restoreTo(s))
		n.Series = append(n.Series, s)
	}
	return n, err
}

func (saved *savedSeries) restoreTo(s *series) error {
	s.Workload, s.Window = saved.Workload.restore(), saved.Window.restore()
	s.Peak, s.Written, s.Ended = optional{saved.Peak.Value, saved.Peak.Known}, saved.Written, saved.Ended
	for i, limit := range saved.Limits {
		s.Limits[i] = optional{limit.Value, limit.Known}
	}
	return errors.Join(saved.Hour.restoreTo(&s.Hour), saved.Day.restoreTo(&s.Day), saved.Life.restoreTo(&s.Life))
}

func (saved *savedWorkload) restore() schema.Workload {
	w := schema.Workload{
		ID: saved.ID, Name: saved.Name, Tenant: saved.Tenant, Runtime: saved.Runtime, Group: saved.Group, Cgroup: saved.Cgroup, Image: saved.Image,
		Incarnation: saved.Incarnation, StartUptimeUS: saved.StartUptimeUS, Source: saved.Source,
		NamedBy: saved.NamedBy, OuterName: saved.OuterName, OuterRuntime: saved.OuterRuntime, OuterGroup: saved.OuterGroup,
	}
	for _, label := range saved.Labels {
		w.Labels = append(w.Labels, schema.Label(label))
	}
	return w
}

func (saved *savedRollup) restoreTo(r *rollup) error {
	r.Usage = saved.Usage
	return errors.Join(r.CPU.UnmarshalBinary(saved.CPU), r.Memory.UnmarshalBinary(saved.Memory))
}

func (saved *savedUsage) restore() usage {
	u := usage{
		FirstUS: saved.FirstUS, LastUS: saved.LastUS, Seconds: saved.Seconds, Unobserved: saved.Unobserved,
		CPU: saved.CPU.restore(), Memory: saved.Memory.restore(), Peak: saved.Peak.asMax(), WorkingPeak: saved.WorkingPeak.asMax(),
	}
	copy(u.Rise[:], saved.Rise)
	return u
}

func (saved *savedResource) restore() resource {
	used := &saved.Used
	return resource{
		Used: meter.Summary{
			Count:     used.Count,
			Min:       meter.Min{Lowest: used.Min.Value, Known: used.Min.Known},
			Max:       used.Max.asMax(),
			Deviation: meter.Deviation{Seconds: used.Deviation.Seconds, Mean: used.Deviation.Mean, Squares: used.Deviation.Squares},
		},
		Allocated:   meter.Integral{Sum: saved.Allocated.Sum, Seconds: saved.Allocated.Seconds},
		Unallocated: saved.Unallocated,
	}
}

func (saved savedOptional) asMax() meter.Max {
	return meter.Max{Highest: saved.Value, Known: saved.Known}
}

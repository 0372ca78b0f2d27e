package usagelog

import "github.com/usagebus/usagebus/schema"

// Save implements [consumer.Machine].
func (l *Machine) Save() ([]byte, error) {
	saved := savedState{Nodes: map[string]savedNode{}, LookAt: l.state.LookAt, Counters: counterNames(), BeganUS: l.state.BeganUS}
	for name, n := range l.state.Nodes {
		saved.Nodes[name] = n.save()
	}
	for _, d := range l.state.Departed {
		saved.Departed = append(saved.Departed, savedDeparted(d))
	}
	for _, h := range l.state.Refused {
		saved.Refused = append(saved.Refused, savedRefusal{Node: h.node, StartUS: h.startUS, EndUS: h.endUS})
	}
	data, err := format.Append(make([]byte, 0, l.savedBytes+l.savedBytes/16), &saved)
	l.savedBytes = len(data)
	return data, err
}

func (n *node) save() savedNode {
	saved := savedNode{
		Name: n.Name, Heard: n.Heard, Interval: n.Interval, LastUS: n.LastUS, Opened: n.Opened, Late: n.Late, Stopped: n.Stopped,
		Logged: savedLogged(n.Logged), Own: n.Own.save(), Series: make([]savedSeries, len(n.Series)),
	}
	for at, open := range n.Open {
		saved.Open[at] = savedPeriod{StartUS: open.StartUS, EndUS: open.EndUS, Batch: open.Batch}
	}
	for i, s := range n.Series {
		saved.Series[i] = s.save()
	}
	return saved
}

func (s *series) save() savedSeries {
	saved := savedSeries{
		Workload: saveWorkload(&s.Workload), Peak: savedOptional{Value: s.Peak.Value, Known: s.Peak.Known}, Written: s.Written, Ended: s.Ended,
		Window: s.Window.save(), Hour: s.Hour.save(), Day: s.Day.save(), Life: s.Life.save(),
	}
	for i, limit := range s.Limits {
		saved.Limits[i] = savedOptional{Value: limit.Value, Known: limit.Known}
	}
	return saved
}

func saveWorkload(w *schema.Workload) savedWorkload {
	saved := savedWorkload{
		ID: w.ID, Name: w.Name, Tenant: w.Tenant, Runtime: w.Runtime, Group: w.Group, Cgroup: w.Cgroup, Image: w.Image,
		Incarnation: w.Incarnation, StartUptimeUS: w.StartUptimeUS, Source: w.Source,
		NamedBy: w.NamedBy, OuterName: w.OuterName, OuterRuntime: w.OuterRuntime, OuterGroup: w.OuterGroup,
	}
	for _, label := range w.Labels {
		saved.Labels = append(saved.Labels, savedLabel(label))
	}
	return saved
}

func (r *rollup) save() savedRollup {
	saved := savedRollup{Usage: r.Usage}
	saved.CPU, _ = r.CPU.MarshalBinary() // it has no way to fail
	saved.Memory, _ = r.Memory.MarshalBinary()
	return saved
}

// save borrows the rises.
func (u *usage) save() savedUsage {
	return savedUsage{
		FirstUS: u.FirstUS, LastUS: u.LastUS, Seconds: u.Seconds, Unobserved: u.Unobserved, Rise: u.Rise[:len(counters)],
		CPU: u.CPU.save(), Memory: u.Memory.save(),
		Peak:        savedOptional{Value: u.Peak.Highest, Known: u.Peak.Known},
		WorkingPeak: savedOptional{Value: u.WorkingPeak.Highest, Known: u.WorkingPeak.Known},
	}
}

func (r *resource) save() savedResource {
	used := &r.Used
	return savedResource{
		Used: savedSummary{
			Count:     used.Count,
			Min:       savedOptional{Value: used.Min.Lowest, Known: used.Min.Known},
			Max:       savedOptional{Value: used.Max.Highest, Known: used.Max.Known},
			Deviation: savedDeviation{Seconds: used.Deviation.Seconds, Mean: used.Deviation.Mean, Squares: used.Deviation.Squares},
		},
		Allocated:   savedIntegral{Sum: r.Allocated.Sum, Seconds: r.Allocated.Seconds},
		Unallocated: r.Unallocated,
	}
}

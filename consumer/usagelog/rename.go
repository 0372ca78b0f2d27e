package usagelog

import (
	"slices"
	"strings"

	"github.com/usagebus/usagebus/schema"
)

// IsUnnamed reports whether a workload goes by what its cgroup's path says, because its runtime's files were not
// found yet. The name that it gets next is its first, and reaches back. Any other change counts from when it happened.
func IsUnnamed(w *schema.Workload) bool {
	if w.Tenant == w.Name {
		// These two never make a workload its own tenant once they know whose it is.
		return w.Name == w.ID || w.Runtime == "slurm" || w.Runtime == "mesos"
	}
	isUsers := w.NamedBy != "" || w.Runtime == schema.UserRuntime || w.Runtime == "slurm"
	isUID := isUsers && w.Tenant != "" && strings.Trim(w.Tenant, "0123456789") == ""
	return w.Name == w.ID || isUID
}

// isSameToReports compares all that a report or a tenant rule can see.
func isSameToReports(a, b *schema.Workload) bool {
	return a.Name == b.Name && a.Tenant == b.Tenant && a.Group == b.Group && a.Runtime == b.Runtime && slices.Equal(a.Labels, b.Labels) &&
		a.NamedBy == b.NamedBy && a.OuterName == b.OuterName && a.OuterRuntime == b.OuterRuntime && a.OuterGroup == b.OuterGroup
}

// identify keeps a series under its latest name, and records a change.
func (l *Machine) identify(n *node, s *series, w *schema.Workload, nowUS int64) {
	if isSameToReports(w, &s.Workload) {
		s.Workload = *w
		return
	}
	isRename := !IsUnnamed(&s.Workload)
	if isRename {
		l.splitOff(n, s)
	}
	s.Workload = *w
	if isRename || s.Written {
		l.writeRename(n, s, nowUS)
	}
}

// splitOff leaves what a series has used in the open periods with its present name.
func (l *Machine) splitOff(n *node, s *series) {
	l.addOpenHourToLife(s)
	former := &series{Workload: s.Workload, Settings: slices.Clone(s.Settings), Ended: true, Window: s.Window, Hour: s.Hour, Day: s.Day}
	s.Window = usage{}
	s.Hour = rollup{}
	s.Day = rollup{}
	n.Series = append(n.Series, former)
	n.ended++
}

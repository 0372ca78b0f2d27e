package alerts

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/usagebus/usagebus/consumer/alerts/expression"
	"github.com/usagebus/usagebus/consumer/alerts/rules"
	"github.com/usagebus/usagebus/schema"
)

// staleAfter is how long an alert lasts with nothing known for or against it.
const staleAfter = 5 * time.Minute

// subject is what rules judge: a container, a node, a tenant, or the events of one name.
type subject struct {
	Memory expression.Memory
	Alerts []*alert
	// Incarnation is a container's.
	Incarnation int64
	// Seen is when a tenant last had a share, or a name an event.
	Seen time.Time
	// Exited is when a workload of this name last did.
	Exited time.Time
}

// alert is a rule that is pending or firing for a subject.
type alert struct {
	// Since is when the condition became true.
	Since time.Time
	// Firing is nil while the alert is pending.
	Firing *schema.Alert
	// Ends is when a firing alert resolves, unless its cause comes back.
	Ends time.Time
	// Known is when the rule last had the values that it needs.
	Known time.Time
	// FromBacklog says that it fired on a late tick, and its node has not caught up.
	FromBacklog bool

	rule *rules.Rule
}

func (s *subject) alertOf(r *rules.Rule) *alert {
	for _, a := range s.Alerts {
		if a.rule == r {
			return a
		}
	}
	return nil
}

// judge takes one rule's verdict on the machine's input. late says that it is old news.
func (m *Machine) judge(s *subject, r *rules.Rule, now time.Time, late bool) {
	in := &m.input
	when, a := r.When.Holds(in), s.alertOf(r)
	if a == nil {
		if when != expression.True {
			return
		}
		a = &alert{Since: now, rule: r}
		s.Alerts = append(s.Alerts, a)
	}
	over := expression.True - when
	if a.Firing != nil {
		over = r.Clears(in, when)
	}
	if over != expression.Unknown {
		a.Known = now
	}
	switch {
	case over == expression.False:
		a.Since, a.Ends = earliest(a.Since, now), time.Time{} // a clock can be set back
		if a.Firing == nil && now.Sub(a.Since) >= r.For {
			m.fire(a, now, late)
		}
	case over == expression.True && a.Firing == nil, over == expression.Unknown && now.Sub(a.Known) >= staleAfter:
		m.end(s, a, nil, now, late)
	case over == expression.True:
		if a.Ends.IsZero() {
			a.Ends = now.Add(r.KeepFiringFor)
		}
		if !now.Before(a.Ends) {
			m.end(s, a, r.Values(in), now, late)
		}
	}
}

func (m *Machine) fire(a *alert, now time.Time, late bool) {
	labels, annotations := a.rule.Describe(&m.input)
	a.FromBacklog, a.Firing = late, &schema.Alert{
		Type: schema.TypeAlert, Alert: a.rule.Name, State: schema.Firing,
		Fingerprint: fmt.Sprintf("%016x", model.LabelsToSignature(labels)), // as Alertmanager has it
		TimeUS:      now.UnixMicro(), FiredUS: now.UnixMicro(),
		Labels: labels, Annotations: annotations, Values: a.rule.Values(&m.input),
	}
	m.tell(a.Firing, late)
}

// end drops an alert, and resolves it if it was firing.
func (m *Machine) end(s *subject, a *alert, values map[string]float64, now time.Time, late bool) {
	s.Alerts = slices.DeleteFunc(s.Alerts, func(other *alert) bool { return other == a })
	if a.Firing != nil {
		m.resolve(a.Firing, values, now, late || a.FromBacklog)
	}
}

// endWhere ends those of a subject's alerts that match.
func (m *Machine) endWhere(s *subject, now time.Time, late bool, matches func(*alert) bool) {
	for _, a := range slices.Clone(s.Alerts) {
		if matches(a) {
			m.end(s, a, nil, now, late)
		}
	}
}

func every(*alert) bool { return true }

func (m *Machine) resolve(firing *schema.Alert, values map[string]float64, now time.Time, late bool) {
	resolved := *firing
	resolved.State, resolved.TimeUS, resolved.Values = schema.Resolved, max(now.UnixMicro(), firing.FiredUS), values
	if values == nil {
		resolved.Values = map[string]float64{}
	}
	m.tell(&resolved, late)
}

func (m *Machine) tell(change *schema.Alert, late bool) {
	clock := m.clock
	if late {
		clock.Behind, m.untold = true, true
		m.state.Nodes[change.Labels["node"]].Untold = true
	}
	for _, sink := range m.sinks {
		m.err = errors.Join(m.err, sink.Changed(change, clock))
	}
}

// Package tenants is the tenants file: weights, display names, and rules that
// say whose a workload is.
package tenants

import (
	"cmp"

	"github.com/usagebus/usagebus/schema"
)

// Map is a loaded tenants file. It never changes, so goroutines may share it.
// A nil Map has no rules.
type Map struct {
	tenants map[string]tenant
	rules   []rule
	// A rule with a condition that has no wildcard is listed under that
	// condition, so a file with a rule for each tenant costs a look-up, not a scan.
	byValue map[attribute]map[string][]int
	indexed []attribute
	scanned []int
}

type tenant struct {
	name   string
	weight float64
}

// Of returns the tenant of the first rule that matches a workload, or else the
// one that its publisher gave it. One with none is its own. It does not allocate.
func (m *Map) Of(node string, w *schema.Workload) string {
	given := cmp.Or(w.Tenant, w.Name, w.ID)
	if m == nil {
		return given
	}
	first := m.search(len(m.rules), node, w)
	if w.NamedBy != "" {
		// What a user splits off from a slice or a job goes wherever that goes.
		outer := w.Outer()
		first = m.search(first, node, &outer)
	}
	if first == len(m.rules) {
		return given
	}
	return m.rules[first].tenant
}

// search returns the first rule that matches a workload, if it comes before best.
func (m *Map) search(best int, node string, w *schema.Workload) int {
	for _, a := range m.indexed {
		if value, ok := a.of(node, w); ok {
			best = m.firstMatch(m.byValue[a][value], best, node, w)
		}
	}
	return m.firstMatch(m.scanned, best, node, w)
}

// Weight returns a tenant's weight, which is 1 unless the file gives another.
func (m *Map) Weight(tenant string) float64 {
	if m == nil {
		return 1
	}
	return cmp.Or(m.tenants[tenant].weight, 1)
}

// Name returns a tenant's display name, or the tenant again.
func (m *Map) Name(tenant string) string {
	if m == nil {
		return tenant
	}
	return cmp.Or(m.tenants[tenant].name, tenant)
}

// firstMatch returns the first of the candidate rules that matches, if it comes before best.
func (m *Map) firstMatch(candidates []int, best int, node string, w *schema.Workload) int {
	for _, i := range candidates {
		if i >= best {
			break
		}
		r := &m.rules[i]
		if r.matches(node, w) && (w.NamedBy == "" || r.namesUser(w.NamedBy)) {
			return i
		}
	}
	return best
}

func (m *Map) add(r rule) {
	index := len(m.rules)
	m.rules = append(m.rules, r)
	for _, c := range r.conditions {
		if len(c.pattern) > 1 {
			continue
		}
		if m.byValue[c.attribute] == nil {
			m.byValue[c.attribute] = map[string][]int{}
			m.indexed = append(m.indexed, c.attribute)
		}
		m.byValue[c.attribute][c.pattern[0]] = append(m.byValue[c.attribute][c.pattern[0]], index)
		return
	}
	m.scanned = append(m.scanned, index)
}

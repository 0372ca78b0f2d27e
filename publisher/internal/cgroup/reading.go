package cgroup

import "github.com/usagebus/usagebus/schema"

// slot is the place of one number in a reading: a field of the wire, or an
// ingredient of one.
type slot uint16

const (
	inactiveFile slot = iota
	reclaimableSlab
	inheritedLimit // v1's tightest memory limit, even of ancestors that we cannot see
	memoryAndSwap
	quota
	period
	allowedCPUs
	delegated // changes with the controllers that the children have
	ingredients
)

func wire(f schema.Field) slot { return ingredients + slot(f) }

// reading is what a cgroup's files said when each was last read.
type reading struct {
	values      schema.Values
	ingredients [ingredients]float64
	known       [ingredients]bool
}

func (r *reading) get(s slot) (float64, bool) {
	if s >= ingredients {
		return r.values.Get(schema.Field(s - ingredients))
	}
	return r.ingredients[s], r.known[s]
}

func (r *reading) has(s slot) bool {
	_, known := r.get(s)
	return known
}

func (r *reading) set(s slot, value float64) {
	if s >= ingredients {
		r.values.Set(schema.Field(s-ingredients), value)
	} else {
		r.ingredients[s], r.known[s] = value, true
	}
}

func (r *reading) clear(s slot) {
	if s >= ingredients {
		r.values.Clear(schema.Field(s - ingredients))
	} else {
		r.ingredients[s], r.known[s] = 0, false
	}
}

// workingSet is usage less inactive file pages.
func (r *reading) workingSet() (float64, bool) {
	usage, known := r.values.Get(schema.MemUsageBytes)
	return max(0, usage-r.ingredients[inactiveFile]), known && r.known[inactiveFile]
}

// unreclaimable is the memory that brings an OOM kill nearer.
func (r *reading) unreclaimable() (float64, bool) {
	workingSet, known := r.workingSet()
	return max(0, workingSet-r.ingredients[reclaimableSlab]), known
}

// quotaCores is the cgroup's own CPU quota.
func (r *reading) quotaCores() (float64, bool) {
	return r.ingredients[quota] / r.ingredients[period], r.known[quota] && r.ingredients[period] > 0
}

package report

import (
	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/schema"
)

const secondsPerHour = 3600

var resources = schema.ResourceDefinitions()

// Amounts is what a row adds up. An amount is absent if no record had it.
type Amounts struct {
	resources [schema.Resources]resourceAmounts
	// rises has a sum for each of [usagelog.ReportedCounters].
	rises [len(usagelog.ReportedCounters)]usagelog.Number
	// memPeak is the highest usage of any one workload.
	memPeak usagelog.Number
}

// resourceAmounts are in unit-seconds.
type resourceAmounts struct {
	used, allocated usagelog.Number
	// usedOfAllocated is what was used while there was an allocation.
	usedOfAllocated usagelog.Number
}

func amountsOf(p piece) (a Amounts) {
	for resource := range schema.Resources {
		figures := &p.Resources[resource]
		used := p.share(figures.Used) / usagelog.UsedScale(resource)
		isUsed, isAllocated := figures.Used.IsKnown(), figures.Allocated.IsKnown()
		a.resources[resource] = resourceAmounts{
			used:            usagelog.NumberOf(used, isUsed),
			allocated:       usagelog.NumberOf(p.share(figures.Allocated), isAllocated),
			usedOfAllocated: usagelog.NumberOf(max(0, used-p.share(figures.Unallocated)), isUsed && isAllocated),
		}
	}
	for i, rise := range p.Rises {
		a.rises[i] = usagelog.NumberOf(p.count(rise), rise.IsKnown())
	}
	a.memPeak = p.MemPeak
	return a
}

func (a *Amounts) merge(other *Amounts) {
	for resource := range schema.Resources {
		sum, more := &a.resources[resource], &other.resources[resource]
		sum.used.Add(more.used)
		sum.allocated.Add(more.allocated)
		sum.usedOfAllocated.Add(more.usedOfAllocated)
	}
	for i := range a.rises {
		a.rises[i].Add(other.rises[i])
	}
	a.memPeak.Raise(other.memPeak)
}

// addUnattributed adds what a node used beyond its workloads. A node's counters are coarser
// than a cgroup's, so only the difference over a whole period is kept from going below zero.
func (a *Amounts) addUnattributed(node, workloads *Amounts) {
	beyond := func(whole, part usagelog.Number) usagelog.Number {
		return usagelog.NumberOf(max(0, whole.OrZero()-part.OrZero()), whole.IsKnown())
	}
	for resource := range schema.Resources {
		a.resources[resource].used.Add(beyond(node.resources[resource].used, workloads.resources[resource].used))
	}
	for i := range a.rises {
		a.rises[i].Add(beyond(node.rises[i], workloads.rises[i]))
	}
}

// billedHours turns unit-seconds into the hours that are priced, such as GiB-hours.
func billedHours(resource schema.Resource, unitSeconds float64) float64 {
	return unitSeconds / (secondsPerHour * resources[resource].BilledSize)
}

// efficiency leaves out the workloads that have no allocation, or one of those could hide the others' waste.
func (r *resourceAmounts) efficiency() (float64, bool) {
	used, known := r.usedOfAllocated.Get()
	allocated := r.allocated.OrZero()
	return used / allocated, known && allocated > 0
}

// Cost returns the price of some amounts.
func (p Prices) Cost(a *Amounts) (cost float64) {
	for resource := range schema.Resources {
		r := &a.resources[resource]
		charged := r.used.OrZero()
		if p.OfAllocation {
			charged += r.allocated.OrZero() - r.usedOfAllocated.OrZero()
		}
		cost += p.PerHour[resource] * billedHours(resource, charged)
	}
	return cost
}

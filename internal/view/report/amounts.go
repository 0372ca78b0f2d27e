package report

import "github.com/usagebus/usagebus/consumer/usagelog"

const (
	gibibyte       = 1 << 30
	secondsPerHour = 3600
)

// Amount is something that a row adds up.
type Amount uint8

// The amounts. Those up to OOMKills are known of nodes too.
const (
	CPUCoreSeconds Amount = iota
	MemByteSeconds
	IOReadBytes
	IOWriteBytes
	NetRxBytes
	NetTxBytes
	OOMKills
	CPUAllocCoreSeconds
	MemAllocByteSeconds
	// What was used while there was an allocation.
	CPUUsedOfAlloc
	MemUsedOfAlloc
	// MemPeakBytes is the highest usage of any one workload.
	MemPeakBytes
	amounts
)

// Amounts holds each amount, or its absence.
type Amounts struct {
	values [amounts]float64
	known  uint16
}

// Get returns an amount, and whether any record had it.
func (a *Amounts) Get(amount Amount) (float64, bool) {
	return a.values[amount], a.known&(1<<amount) != 0
}

func (a *Amounts) add(amount Amount, value float64, known bool) {
	if !known {
		return
	}
	if a.known |= 1 << amount; amount == MemPeakBytes {
		a.values[amount] = max(a.values[amount], value)
	} else {
		a.values[amount] += value
	}
}

func (a *Amounts) merge(other *Amounts) {
	for amount := range amounts {
		value, known := other.Get(amount)
		a.add(amount, value, known)
	}
}

var counted = [...]usagelog.Figure{usagelog.IOReadBytes, usagelog.IOWriteBytes, usagelog.NetRxBytes, usagelog.NetTxBytes, usagelog.OOMKills}

// resource says where CPU or memory is found in records and in rows.
type resource struct {
	usedIn, allocIn, unallocIn usagelog.Figure
	usedUnit                   float64
	used, alloc, usedOfAlloc   Amount
	// perHour is the amount in a core-hour or a GiB-hour.
	perHour float64
}

var (
	cpu = resource{
		usagelog.CPUUsageUS, usagelog.CPUAllocCoreSeconds, usagelog.CPUUnallocCoreSeconds, 1e6,
		CPUCoreSeconds, CPUAllocCoreSeconds, CPUUsedOfAlloc, secondsPerHour,
	}
	memory = resource{
		usagelog.MemByteSeconds, usagelog.MemAllocByteSeconds, usagelog.MemUnallocByteSeconds, 1,
		MemByteSeconds, MemAllocByteSeconds, MemUsedOfAlloc, secondsPerHour * gibibyte,
	}
)

func amountsOf(p piece) (a Amounts) {
	for _, r := range [...]*resource{&cpu, &memory} {
		used, isKnown := p.share(r.usedIn)
		allocated, hasAlloc := p.share(r.allocIn)
		unallocated, _ := p.share(r.unallocIn)
		a.add(r.used, used/r.usedUnit, isKnown)
		a.add(r.alloc, allocated, hasAlloc)
		a.add(r.usedOfAlloc, max(0, used/r.usedUnit-unallocated), isKnown && hasAlloc)
	}
	for i, figure := range counted {
		count, known := p.count(figure)
		a.add(IOReadBytes+Amount(i), count, known)
	}
	peak, known := p.Get(usagelog.MemPeakBytes)
	a.add(MemPeakBytes, peak, known)
	return a
}

func (r *resource) hours(a *Amounts, of Amount) (float64, bool) {
	value, known := a.Get(of)
	return value / r.perHour, known
}

// efficiency leaves out the workloads that have no allocation, or one of those could hide the others' waste.
func (r *resource) efficiency(a *Amounts) (float64, bool) {
	used, known := a.Get(r.usedOfAlloc)
	return used / a.values[r.alloc], known && a.values[r.alloc] > 0
}

// Cost returns the price of some amounts.
func (p Prices) Cost(a *Amounts) float64 {
	charged := func(r *resource) float64 {
		amount := a.values[r.used]
		if p.OfAllocation {
			amount += a.values[r.alloc] - a.values[r.usedOfAlloc]
		}
		return amount / r.perHour
	}
	return p.CoreHour*charged(&cpu) + p.GiBHour*charged(&memory)
}

package report

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/usagebus/usagebus/consumer/meter"
	"github.com/usagebus/usagebus/consumer/usagelog"
)

const (
	cpuQuantile = 0.95
	// Suggestions are whole hundredths of a core and whole MiB, and at least one and sixteen of them.
	stepsPerCore, mebibyte, leastMemory = 100, 1 << 20, 16 << 20
	// A workload held back in more of its periods than this wanted more than it shows.
	throttledFrom = 0.1
	// afterOOM is how much larger than the one that it was killed at a size should be.
	afterOOM = 1.25
	// A workload that was seen for less than this has not shown a daily cycle.
	littleData = dayLength
)

// Sizing suggests a size for each workload.
type Sizing struct {
	*Basis
	// Sizes are in the order of their keys.
	Sizes []*Size
	// unsketched is the part of the time that came from windows.
	unsketched float64
}

// Size is how one instance of a workload behaved, over all of its restarts and replicas.
type Size struct {
	Key                          *Key
	seconds, unsketchedSeconds   float64
	periods, throttled, oomKills float64
	// killedAt is the most memory that it had, or was allowed, when it was killed for lack of it.
	killedAt    float64
	cpu, memory need
}

type need struct {
	quantiles meter.Quantiles
	highest   meter.Max
	// The allocation is the latest, and of replicas the largest.
	allocation  meter.Max
	allocatedUS int64
}

// Rightsize suggests sizes. Damage to the log is no error here: see [Basis.Err].
func Rightsize(ctx context.Context, q Query) (*Sizing, error) {
	if q.Per != "" {
		return nil, errors.New("rightsize takes no --per: choose its period with --since and --until")
	}
	q, err := q.checked(Tenant, Name)
	if err != nil {
		return nil, err
	}
	sizes, basis, err := read(ctx, &scan{query: q, needsSketches: true}, func() sizeTally { return sizeTally{} })
	if err != nil {
		return nil, err
	}
	s := &Sizing{Basis: basis, Sizes: slices.SortedFunc(maps.Values(sizes), func(a, b *Size) int { return a.Key.compare(b.Key) })}
	var seconds, unsketched float64
	for _, size := range s.Sizes {
		seconds, unsketched = seconds+size.seconds, unsketched+size.unsketchedSeconds
	}
	s.unsketched = unsketched / max(seconds, 1)
	return s, nil
}

type sizeTally map[*Key]*Size

func (t sizeTally) of(key *Key) *Size { return entry(t, key, func() *Size { return &Size{Key: key} }) }

// add takes a whole record, of which some lies in the period: a sketch cannot be cut.
func (t sizeTally) add(key *Key, p piece) {
	if key == nil {
		return
	}
	s, seconds := t.of(key), p.OrZero(usagelog.Seconds)
	if s.seconds += seconds; p.CPUSketch == nil && p.MemSketch == nil {
		s.unsketchedSeconds += seconds
	}
	s.periods += p.OrZero(usagelog.CPUPeriods)
	s.throttled += p.OrZero(usagelog.CPUThrottledPeriods)
	s.cpu.add(p, p.CPUSketch, usagelog.CPUCoresMax, usagelog.CPUAllocCores)
	s.memory.add(p, p.MemSketch, usagelog.MemWorkingSetMax, usagelog.MemAllocBytes)
	peak, known := p.Get(usagelog.MemWorkingSetPeak)
	s.memory.highest.Merge(&meter.Max{Highest: peak, Known: known})
	if kills := p.OrZero(usagelog.OOMKills); kills > 0 {
		s.oomKills += kills
		s.killedAt = max(s.killedAt, p.OrZero(usagelog.MemPeakBytes), p.OrZero(usagelog.MemAllocBytes))
	}
}

func (n *need) add(p piece, sketch *meter.Quantiles, highestIn, allocationIn usagelog.Figure) {
	highest, known := p.Get(highestIn)
	n.highest.Merge(&meter.Max{Highest: highest, Known: known})
	if sketch != nil {
		n.quantiles.Merge(sketch)
	} else if known {
		n.quantiles.Add(highest, time.Duration(p.OrZero(usagelog.Seconds)*float64(time.Second)))
	}
	allocation, isSet := p.Get(allocationIn)
	n.allocate(meter.Max{Highest: allocation, Known: isSet}, p.LastUS)
}

func (n *need) allocate(allocation meter.Max, atUS int64) {
	if atUS > n.allocatedUS {
		n.allocation, n.allocatedUS = allocation, atUS
	} else if atUS == n.allocatedUS {
		n.allocation.Merge(&allocation)
	}
}

func (t sizeTally) merge(later sizeTally) {
	for key, other := range later {
		s := t.of(key)
		s.seconds, s.unsketchedSeconds = s.seconds+other.seconds, s.unsketchedSeconds+other.unsketchedSeconds
		s.periods, s.throttled = s.periods+other.periods, s.throttled+other.throttled
		s.oomKills, s.killedAt = s.oomKills+other.oomKills, max(s.killedAt, other.killedAt)
		s.cpu.merge(&other.cpu)
		s.memory.merge(&other.memory)
	}
}

func (n *need) merge(other *need) {
	n.quantiles.Merge(&other.quantiles)
	n.highest.Merge(&other.highest)
	n.allocate(other.allocation, other.allocatedUS)
}

func (n *need) at(quantile float64) (float64, bool) {
	value, known := n.quantiles.At(quantile)
	return min(value, n.highest.Highest), known
}

func (s *Size) isThrottled() bool { return s.throttled > throttledFrom*s.periods }

// Cores returns the suggested CPU size, and false if nothing is known of its use.
func (s *Size) Cores(headroom float64) (float64, bool) {
	used, known := s.cpu.at(cpuQuantile)
	if s.isThrottled() {
		used = max(used, s.cpu.allocation.Highest)
	}
	return max(1, roundUp(used*(1+headroom)*stepsPerCore)) / stepsPerCore, known
}

// Bytes returns the suggested memory size, and false if nothing is known of its use.
func (s *Size) Bytes(headroom float64) (float64, bool) {
	used, known := s.memory.highest.Value()
	return mebibyte * roundUp(max(used*(1+headroom), s.killedAt*afterOOM, leastMemory)/mebibyte), known
}

// roundUp leaves a number be that is whole but for the error of a product.
func roundUp(value float64) float64 { return math.Ceil(value - 1e-9) }

func (s *Size) caveats() string {
	var caveats []string
	if s.isThrottled() {
		caveats = append(caveats, "throttled")
	}
	if s.oomKills > 0 {
		caveats = append(caveats, "OOM-killed")
	}
	if s.seconds < littleData.Seconds() {
		caveats = append(caveats, "little data")
	}
	return strings.Join(caveats, ", ")
}

// Notes adds to [Basis.Notes] how far the quantiles can be trusted.
func (s *Sizing) Notes() []string {
	notes := s.Basis.Notes()
	if s.unsketched >= 0.01 {
		notes = append(notes, fmt.Sprintf("%.0f%% of the time is not rolled up yet. It counts at each window's highest value, so quantiles err upwards.", 100*s.unsketched))
	}
	return notes
}

// Write writes the suggestions beside what each workload used and has now.
func (s *Sizing) Write(w io.Writer, format Format) error {
	columns := keyColumns(&s.Query, func(size *Size) *Key { return size.Key })
	add := func(name, heading string, unit unit, number func(*Size) (float64, bool)) {
		columns = append(columns, column[Size]{name: name, heading: heading, unit: unit, number: number})
	}
	add("hours", "", decimal, func(size *Size) (float64, bool) { return size.seconds / secondsPerHour, true })
	add("cpu_p50_cores", "cpu_p50", cores, func(size *Size) (float64, bool) { return size.cpu.at(0.5) })
	add("cpu_p95_cores", "cpu_p95", cores, func(size *Size) (float64, bool) { return size.cpu.at(cpuQuantile) })
	add("cpu_max_cores", "cpu_max", cores, func(size *Size) (float64, bool) { return size.cpu.highest.Value() })
	add("cpu_alloc_cores", "cpu_now", cores, func(size *Size) (float64, bool) { return size.cpu.allocation.Value() })
	add("cpu_suggested_cores", "cpu_suggested", cores, func(size *Size) (float64, bool) { return size.Cores(s.Query.Headroom) })
	add("mem_p50_bytes", "mem_p50", byteCount, func(size *Size) (float64, bool) { return whole(size.memory.at(0.5)) })
	add("mem_p95_bytes", "mem_p95", byteCount, func(size *Size) (float64, bool) { return whole(size.memory.at(0.95)) })
	add("mem_max_bytes", "mem_max", byteCount, func(size *Size) (float64, bool) { return size.memory.highest.Value() })
	add("mem_alloc_bytes", "mem_now", byteCount, func(size *Size) (float64, bool) { return size.memory.allocation.Value() })
	add("mem_suggested_bytes", "mem_suggested", byteCount, func(size *Size) (float64, bool) { return size.Bytes(s.Query.Headroom) })
	add("oom_kills", "ooms", count, func(size *Size) (float64, bool) { return size.oomKills, true })
	columns = append(columns, column[Size]{name: "note", text: (*Size).caveats})
	return sheet[Size]{columns, s.Sizes, s.Notes()}.write(w, format)
}

func whole(value float64, known bool) (float64, bool) { return math.Round(value), known }

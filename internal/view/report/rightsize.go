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
	"github.com/usagebus/usagebus/schema"
)

const (
	// A resource that is metered by rate is sized by this quantile of its use, since running short only
	// slows a workload down. One that is metered by level is sized by its highest use.
	rateQuantile = 0.95
	// A workload held back in more of its periods than this wanted more than it shows.
	throttledFrom = 0.1
	// A workload that was killed for lack of memory should have this many times what it had then.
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
	killedAt float64
	needs    [schema.Resources]need
}

type need struct {
	quantiles meter.Quantiles
	highest   usagelog.Number
	// The allocation is the latest, and of replicas the largest.
	allocation  usagelog.Number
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
		seconds += size.seconds
		unsketched += size.unsketchedSeconds
		for resource := range schema.Resources {
			n := &size.needs[resource]
			s.seen[resource] = s.seen[resource] || n.highest.IsKnown() || n.allocation.IsKnown()
		}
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
	s, seconds := t.of(key), p.Seconds.OrZero()
	hasSketch := false
	for resource := range schema.Resources {
		s.needs[resource].add(&p.Resources[resource], seconds, p.LastUS)
		hasSketch = hasSketch || p.Resources[resource].Sketch != nil
	}
	s.seconds += seconds
	if !hasSketch {
		s.unsketchedSeconds += seconds
	}
	s.periods += p.CPUPeriods.OrZero()
	s.throttled += p.CPUThrottledPeriods.OrZero()
	s.needs[schema.Memory].highest.Raise(p.MemWorkingSetPeak)
	if kills := p.Rise(schema.OOMKills).OrZero(); kills > 0 {
		s.oomKills += kills
		s.killedAt = max(s.killedAt, p.MemPeak.OrZero(), p.Resources[schema.Memory].Allocation.OrZero())
	}
}

func (n *need) add(figures *usagelog.ResourceFigures, seconds float64, lastUS int64) {
	n.highest.Raise(figures.Highest)
	if figures.Sketch != nil {
		n.quantiles.Merge(figures.Sketch)
	} else if highest, known := figures.Highest.Get(); known {
		n.quantiles.Add(highest, time.Duration(seconds*float64(time.Second)))
	}
	n.allocate(figures.Allocation, lastUS)
}

func (n *need) allocate(allocation usagelog.Number, atUS int64) {
	if atUS > n.allocatedUS {
		n.allocation, n.allocatedUS = allocation, atUS
	} else if atUS == n.allocatedUS {
		n.allocation.Raise(allocation)
	}
}

func (t sizeTally) merge(later sizeTally) {
	for key, other := range later {
		s := t.of(key)
		s.seconds += other.seconds
		s.unsketchedSeconds += other.unsketchedSeconds
		s.periods += other.periods
		s.throttled += other.throttled
		s.oomKills += other.oomKills
		s.killedAt = max(s.killedAt, other.killedAt)
		for resource := range schema.Resources {
			s.needs[resource].merge(&other.needs[resource])
		}
	}
}

func (n *need) merge(other *need) {
	n.quantiles.Merge(&other.quantiles)
	n.highest.Raise(other.highest)
	n.allocate(other.allocation, other.allocatedUS)
}

// at returns a quantile of a resource's use. A number of bytes is whole.
func (s *Size) at(resource schema.Resource, quantile float64) (float64, bool) {
	n := &s.needs[resource]
	value, known := n.quantiles.At(quantile)
	value = min(value, n.highest.OrZero())
	if resources[resource].IsBytes() {
		value = math.Round(value)
	}
	return value, known
}

func (s *Size) isThrottled() bool { return s.throttled > throttledFrom*s.periods }

// Suggested returns the size to ask for, and false if nothing is known of the resource's use.
func (s *Size) Suggested(resource schema.Resource, headroom float64) (float64, bool) {
	d := &resources[resource]
	used, known := s.needs[resource].highest.Get()
	if d.Metering == schema.ByRate {
		used, known = s.at(resource, rateQuantile)
	}
	// A workload that was throttled or killed wanted more than its use shows.
	least := d.LeastSize
	switch {
	case resource == schema.CPU && s.isThrottled():
		used = max(used, s.needs[resource].allocation.OrZero())
	case resource == schema.Memory:
		least = max(least, s.killedAt*afterOOM)
	}
	stepsPerUnit := 1 / d.SizeStep
	return roundUp(max(used*(1+headroom), least)*stepsPerUnit) / stepsPerUnit, known
}

// roundUp does not raise a number that is only a rounding error above a whole one.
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
	for _, resource := range s.resources() {
		d := &resources[resource]
		shownAs := cores
		if d.IsBytes() {
			shownAs = byteCount
		}
		addSize := func(name, heading string, number func(*Size) (float64, bool)) {
			add(d.Name+"_"+name+"_"+d.Unit+"s", d.Name+"_"+heading, shownAs, number)
		}
		addSize("p50", "p50", func(size *Size) (float64, bool) { return size.at(resource, 0.5) })
		addSize("p95", "p95", func(size *Size) (float64, bool) { return size.at(resource, 0.95) })
		addSize("max", "max", func(size *Size) (float64, bool) { return size.needs[resource].highest.Get() })
		addSize("alloc", "now", func(size *Size) (float64, bool) { return size.needs[resource].allocation.Get() })
		addSize("suggested", "suggested", func(size *Size) (float64, bool) { return size.Suggested(resource, s.Query.Headroom) })
	}
	add("oom_kills", "ooms", count, func(size *Size) (float64, bool) { return size.oomKills, true })
	columns = append(columns, column[Size]{name: "note", text: (*Size).caveats})
	return sheet[Size]{columns, s.Sizes, s.Notes()}.write(w, format)
}

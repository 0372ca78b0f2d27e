package history

import (
	"slices"

	"github.com/usagebus/usagebus/schema"
)

// dipMemoryUS is how long a counter that fell may take to spring back.
const dipMemoryUS = 60e6

var counterFields = slices.DeleteFunc(
	slices.Collect(schema.Fields(schema.InNode|schema.InContainer|schema.InEvent)),
	func(f schema.Field) bool { return !f.IsCounter() })

// series is a workload's, or the node's, baselines. Times are the node's uptime.
type series struct {
	// Sample has the baselines of all its counters but the lapsed.
	Sample schema.Message
	Lapsed *lapsed
	// FromZero says that the counters were all zero at StartUS.
	FromZero bool
	StartUS  int64
	// Dips has how far each counter fell lately.
	Dips     *schema.Values
	DippedUS int64
	Ended    bool

	reading int // while a tick is applied: one more than its index in Tick.Series
}

// lapsed is the last reading of each counter that has gone missing from the samples.
type lapsed struct {
	Last   schema.Values
	ReadUS schema.Values
}

// read adds a sample's rises to a reading, which several messages of one tick may share.
func (s *series) read(sample *schema.Message, into *Reading) {
	into.Sample = sample
	if s.Dips != nil && sample.UptimeUS-s.DippedUS > dipMemoryUS {
		s.Dips = nil
	}
	for _, f := range counterFields {
		value, present := sample.Values.Get(f)
		last, known := s.Sample.Values.Get(f)
		readUS := float64(s.Sample.UptimeUS)
		switch {
		case known && !present:
			s.lapse(f)
		case !known && s.Lapsed != nil:
			last, known = s.Lapsed.Last.Get(f)
			readUS = s.Lapsed.ReadUS.OrZero(f)
		}
		if !known {
			readUS = float64(s.StartUS)
		}
		if present && (known || s.FromZero) {
			into.Rise.Add(f, s.rise(f, value-last, sample.UptimeUS))
			into.spansUS.Add(f, max(0, float64(sample.UptimeUS)-readUS))
		}
	}
	s.Sample = *sample
}

func (s *series) lapse(f schema.Field) {
	if s.Lapsed == nil {
		s.Lapsed = new(lapsed)
	}
	s.Lapsed.Last.Copy(f, &s.Sample.Values)
	s.Lapsed.ReadUS.Set(f, float64(s.Sample.UptimeUS))
}

// rise tells a dip from a restart by what follows the fall. A counter that
// restarted climbs in small steps, which count. One that dipped springs back,
// and only what it gains beyond the dip counts.
func (s *series) rise(f schema.Field, step float64, uptimeUS int64) float64 {
	if step < 0 {
		if s.Dips == nil {
			s.Dips = new(schema.Values)
		}
		s.Dips.Add(f, -step)
		s.DippedUS = uptimeUS
		return 0
	}
	if s.Dips == nil || step < s.Dips.OrZero(f)/2 {
		return step
	}
	regained := min(step, s.Dips.OrZero(f))
	s.Dips.Add(f, -regained)
	return step - regained
}

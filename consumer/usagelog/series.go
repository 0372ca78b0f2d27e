package usagelog

import (
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

// series is all that the log holds of one workload, or of a node itself.
type series struct {
	Workload schema.Workload
	// Settings, which has a slot for each of [settings], and the kernel's Peak are as in the last sample.
	Settings []Number
	Peak     Number
	// Written says that some record has its name.
	Written bool
	Ended   bool
	next    *series // the one that followed it in the last tick

	Window usage
	// Hour has the usage of the windows that are written, and the sketches of the open one too.
	Hour rollup
	// Day and Life have the hours that are written.
	Day  rollup
	Life rollup
}

type rollup struct {
	Usage    packed
	Sketches sketches
}

// noteLast keeps what records have of a series' last sample.
func (s *series) noteLast(values *schema.Values) {
	if len(s.Settings) != len(settings) {
		s.Settings = make([]Number, len(settings))
	}
	for slot, field := range settings {
		s.Settings[slot] = NumberOf(values.Get(field))
	}
	s.Peak = NumberOf(values.Get(schema.MemPeakBytes))
}

// charge adds a piece of a reading to a series' open window.
func (s *series) charge(p *piece, r *history.Reading) {
	before, through := p.share(r)
	if before == through {
		return
	}
	u, values := &s.Window, &r.Sample.Values
	u.add(p, r, before, through, &s.Hour.Sketches)

	used := NumberOf(values.Get(schema.MemUsageBytes))
	if r.Sample.Type == schema.TypeNode {
		used = NumberOf(schema.Memory.NodeUse(values))
	}
	u.Peak.Raise(used)
	// The kernel's peak is of the whole life. It belongs to this window if it has just risen.
	peak := values.OrZero(schema.MemPeakBytes)
	if through == 1 && peak > s.Peak.OrZero() && (s.Peak.IsKnown() || r.Rise.Has(schema.CPUUsageUS)) {
		// The cache that is idle now is taken to have been idle at the peak too.
		idleCache := max(0, used.OrZero()-values.OrZero(schema.MemWorkingSetBytes))
		u.Peak.Raise(NumberOf(peak, true))
		u.WorkingPeak.Raise(NumberOf(max(0, peak-idleCache), true))
	}
}

package usagelog

import (
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

var limitFields = [...]schema.Field{schema.CPULimitCores, schema.CPUAllocCores, schema.MemLimitBytes, schema.MemAllocBytes}

type series struct {
	Workload schema.Workload
	// Limits and the kernel's Peak are as in the last sample.
	Limits  [len(limitFields)]optional
	Peak    optional
	Written bool
	Ended   bool
	next    *series // in the last tick

	Window usage
	// Hour has the usage of the windows that are written, and the sketches of the open one too.
	Hour rollup
	// Day and Life have the hours that are written.
	Day  rollup
	Life rollup
}

type rollup struct {
	Usage packed
	sketches
}

type optional struct {
	Value float64
	Known bool
}

func (s *series) noteLimits(values *schema.Values) {
	for i, field := range limitFields {
		s.Limits[i].Value, s.Limits[i].Known = values.Get(field)
	}
	s.Peak.Value, s.Peak.Known = values.Get(schema.MemPeakBytes)
}

// charge adds a piece of a reading to a series' open window.
func (s *series) charge(p *piece, r *history.Reading) {
	before, through := p.share(r)
	if before == through {
		return
	}
	u, values := &s.Window, &r.Sample.Values
	u.add(p, r, before, through, &s.Hour.sketches)

	used, isKnown := values.Get(schema.MemUsageBytes)
	if isKnown {
		u.Peak.Add(used, 0)
	}
	// The kernel's peak is of the whole life. It belongs to this window if it has just risen.
	if peak := values.OrZero(schema.MemPeakBytes); through == 1 && peak > s.Peak.Value && (s.Peak.Known || r.Rise.Has(schema.CPUUsageUS)) {
		u.Peak.Add(peak, 0)
		// The cache that is idle now is taken to have been so then.
		u.WorkingPeak.Add(peak-max(0, used-values.OrZero(schema.MemWorkingSetBytes)), 0)
	}
}

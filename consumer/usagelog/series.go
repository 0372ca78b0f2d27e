package usagelog

import (
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

var limitFields = [...]schema.Field{schema.CPULimitCores, schema.CPUAllocCores, schema.MemLimitBytes, schema.MemAllocBytes}

type series struct {
	Workload schema.Workload `msgpack:"workload"`
	// Limits and the kernel's Peak are as in the last sample.
	Limits  [len(limitFields)]optional `msgpack:"limits"`
	Peak    optional                   `msgpack:"peak"`
	Written bool                       `msgpack:"written"`
	Ended   bool                       `msgpack:"ended"`
	next    *series                    // in the last tick

	Window usage `msgpack:"window"`
	// Hour has the usage of the windows that are written, and the sketches of the open one too.
	Hour rollup `msgpack:"hour"`
	// Day and Life have the hours that are written.
	Day  rollup `msgpack:"day"`
	Life rollup `msgpack:"life"`
}

type rollup struct {
	Usage    packed `msgpack:"usage"`
	sketches `msgpack:",inline"`
}

type optional struct {
	_msgpack struct{} `msgpack:",as_array"` //nolint:unused // the codec reads its tag
	Value    float64
	Known    bool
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

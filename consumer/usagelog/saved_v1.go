package usagelog

import (
	"errors"
	"time"
)

// Version 1 had fields of its own for CPU and memory, where later versions have lists.

type savedStateV1 struct {
	Nodes    map[string]savedNode[savedSeriesV1] `msgpack:"nodes"`
	LookAt   time.Time                           `msgpack:"look_at"`
	Counters []string                            `msgpack:"counters"`
}

type savedSeriesV1 struct {
	Workload savedWorkload   `msgpack:"workload"`
	Limits   []savedOptional `msgpack:"limits"`
	Peak     savedOptional   `msgpack:"peak"`
	Written  bool            `msgpack:"written"`
	Ended    bool            `msgpack:"ended"`
	Window   savedUsageV1    `msgpack:"window"`
	Hour     savedRollupV1   `msgpack:"hour"`
	Day      savedRollupV1   `msgpack:"day"`
	Life     savedRollupV1   `msgpack:"life"`
}

type savedRollupV1 struct {
	Usage  []byte `msgpack:"usage"`
	CPU    []byte `msgpack:"cpu"`
	Memory []byte `msgpack:"memory"`
}

type savedUsageV1 struct {
	_msgpack            struct{} `msgpack:",as_array"` //nolint:unused // the codec reads its tag
	FirstUS, LastUS     int64
	Seconds, Unobserved float64
	Rise                []int64
	CPU, Memory         savedResource
	Peak, WorkingPeak   savedOptional
}

func (old savedStateV1) upgrade() (savedState, error) {
	saved := savedState{Nodes: map[string]savedNode[savedSeries]{}, LookAt: old.LookAt, Slots: savedSlots{
		Counters:  old.Counters,
		Settings:  []string{"cpu_limit_cores", "cpu_alloc_cores", "mem_limit_bytes", "mem_alloc_bytes"},
		Resources: []string{"cpu", "mem"},
	}}
	if !old.LookAt.IsZero() {
		// Version 1 does not say when the log began, but it ran until then.
		saved.BeganUS = old.LookAt.Add(-lookEvery).UnixMicro()
	}
	var errs error
	rollup := func(r savedRollupV1) savedRollup {
		usage, err := repack(r.Usage, savedUsageV1.upgrade)
		errs = errors.Join(errs, err)
		return savedRollup{Usage: usage, Sketches: [][]byte{r.CPU, r.Memory}}
	}
	series := func(s savedSeriesV1) savedSeries {
		return savedSeries{
			Workload: s.Workload, Settings: s.Limits, Peak: s.Peak, Written: s.Written, Ended: s.Ended,
			Window: s.Window.upgrade(), Hour: rollup(s.Hour), Day: rollup(s.Day), Life: rollup(s.Life),
		}
	}
	for name, n := range old.Nodes {
		upgraded := savedNode[savedSeries]{
			Name: n.Name, Heard: n.Heard, Interval: n.Interval, LastUS: n.LastUS, Open: n.Open, Opened: n.Opened, Own: series(n.Own),
		}
		for _, s := range n.Series {
			upgraded.Series = append(upgraded.Series, series(s))
		}
		saved.Nodes[name] = upgraded
	}
	return saved, errs
}

func (u savedUsageV1) upgrade() savedUsage {
	return savedUsage{
		FirstUS: u.FirstUS, LastUS: u.LastUS, Seconds: u.Seconds, Unobserved: u.Unobserved, Rise: u.Rise,
		Resources: []savedResource{u.CPU, u.Memory}, Peak: u.Peak, WorkingPeak: u.WorkingPeak,
	}
}

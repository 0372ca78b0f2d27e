package main

import (
	"io"
	"testing"
	"time"

	"github.com/usagebus/usagebus/schema"
)

func TestTheMedianRatioDecidesTheTarget(t *testing.T) {
	r := row{scenario: scenario{Name: "busy"}}
	for _, ours := range []float64{10, 50, 20} {
		r.trials = append(r.trials, trial{Netdata: cost{CPUMS: 100}, Ours: cost{CPUMS: ours}})
	}
	for target, met := range map[float64]bool{5: true, 5.1: false} {
		r.CPUTarget = target
		if err := report(io.Discard, []row{r}); (err == nil) != met {
			t.Errorf("ratios of 10, 2 and 5 against %v: got %v", target, err)
		}
	}
}

func TestARepeatDoesNotHideAMissingContainer(t *testing.T) {
	var seen census
	for second, ids := range map[int64][]string{1: {"a", "b"}, 2: {"a", "a"}} {
		for _, id := range ids {
			m := schema.Message{
				Type: schema.TypeContainer, Seq: 1, Workload: schema.Workload{ID: id, Name: id, Tenant: id, Incarnation: 1},
				Stamp: schema.Stamp{Node: "n", Run: "r", TimeUS: second * 1e6, UptimeUS: second * 1e6},
			}
			m.Values.Set(schema.CPUUsageUS, 1)
			m.Values.Set(schema.MemWorkingSetBytes, 1)
			seen.observe(schema.Marshal(&m))
		}
	}
	if err := seen.check(time.Unix(0, 0), time.Unix(1, 0), 2); err != nil {
		t.Errorf("a whole tick: %v", err)
	}
	if seen.check(time.Unix(0, 0), time.Unix(2, 0), 2) == nil {
		t.Error("a tick without b passed")
	}
}

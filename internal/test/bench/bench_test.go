package main

import (
	"io"
	"testing"
	"time"

	"github.com/usagebus/usagebus/schema"
)

func TestTheMedianRatioDecidesTheTarget(t *testing.T) {
	for _, c := range []struct {
		target target
		met    bool
	}{{atLeast(5), true}, {atLeast(5.1), false}, {atMost(5), true}, {atMost(4.9), false}, {target{}, true}} {
		trials := [][]figure{{{"ratio", 10, c.target}}, {{"ratio", 2, c.target}}, {{"ratio", 5, c.target}}}
		if err := report(io.Discard, "busy", trials); (err == nil) != c.met {
			t.Errorf("ratios of 10, 2 and 5: got %v, want met to be %v", err, c.met)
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
	if missed := seen.missed(time.Unix(0, 0), time.Unix(2, 0), 2); missed != 1 {
		t.Errorf("of a whole tick and one without b, %d were missed", missed)
	}
}

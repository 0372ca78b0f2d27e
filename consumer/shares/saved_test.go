package shares

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/internal/platform/stored"
	"github.com/usagebus/usagebus/internal/platform/stored/storedtest"
)

func TestTheShapeOfTheSavedState(t *testing.T) { storedtest.CheckShape(t, "shares", stateFormat) }

func TestVersion1GoesOnWithTheSameShares(t *testing.T) {
	end := time.Unix(1_800_000_000, 0)
	period := savedPeriodV1{
		End: end, SpanUS: 2e6, CPUCount: 8, MemTotal: 1000,
		Tenants: map[string]savedHoldingV1{"web": {UsedUS: 2e6, AllocCores: 1, MemBytes: 100}},
		Rest:    savedHoldingV1{UsedUS: 1e6, MemBytes: 500},
	}
	n := savedNode[savedPeriodV1]{Heard: end, Due: end.Add(time.Second), Interval: time.Second, Periods: []savedPeriodV1{period}}
	released, err := stored.Format[savedState[savedPeriodV1]]{}.Marshal(&savedState[savedPeriodV1]{
		Basis: "usage", Tick: 7, Open: end, Nodes: map[string]savedNode[savedPeriodV1]{"n": n},
	})
	var out strings.Builder
	machine, _ := New(Config{Interval: time.Second, Basis: Usage}, nil, NewPrinter(&out, Mesos))
	err = errors.Join(err, machine.Restore(released))
	_, advanceErr := machine.Advance(consumer.Clock{Now: end})
	want := "7#web#web#2#0#0.25#0.1#0.25\n7#(unattributed)#(unattributed)#0.5#0#0.0625#0.5#0.5\n"
	if err = errors.Join(err, advanceErr); err != nil || out.String() != want {
		t.Errorf("got %q and the error %v, want %q", out.String(), err, want)
	}
}

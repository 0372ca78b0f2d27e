package userbill

import (
	"testing"

	"github.com/usagebus/usagebus/schema"
)

func TestACPUAllocationIsNoLessThanTheUse(t *testing.T) {
	const second = 1e6
	var node schema.Values
	node.Set(schema.CPUCount, 4)
	var meter Meter
	// The workload starts half way through the tick that ends at 11 s.
	for i, c := range []struct {
		usedSeconds, want float64
		isAllocated       bool
	}{{1, 2, true}, {1.25, 0.5, true}, {4.25, 3, true}, {9.25, 0, false}} {
		inner := &schema.Message{Workload: schema.Workload{NamedBy: "ann", StartUptimeUS: 10.5 * second}}
		inner.Values.Set(schema.CPUAllocCores, 0.5)
		inner.Values.Set(schema.CPUUsageUS, c.usedSeconds*second)
		previousUS := int64(10+i) * second
		new(Grants).Bound(inner, nil, &node, meter.Cores(inner, previousUS, previousUS+second))
		if got, isAllocated := inner.Values.Get(schema.CPUAllocCores); got != c.want || isAllocated != c.isAllocated {
			t.Errorf("tick %d: the allocation is %v (present: %v), want %+v", i, got, isAllocated, c)
		}
	}
}

func TestAllocationsFitTheLimitAboveTheSlice(t *testing.T) {
	slice := &schema.Message{Workload: schema.Workload{Runtime: schema.UserRuntime, Tenant: "ann"}}
	slice.Values.Set(schema.CPULimitCores, 3)
	var grants Grants
	for i, want := range []float64{2, 1, 0} {
		inner := &schema.Message{Workload: schema.Workload{NamedBy: "ann"}}
		inner.Values.Set(schema.CPUAllocCores, 2)
		Enclose(inner, slice)
		grants.Bound(inner, slice, new(schema.Values), 0)
		if got := inner.Values.OrZero(schema.CPUAllocCores); got != want {
			t.Errorf("workload %d has %v cores, want %v", i, got, want)
		}
	}
}

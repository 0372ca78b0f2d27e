package schema

import "testing"

// The log finds a resource's figures in a record only if the table of fields has it keep them.
func TestEachResourceNamesFieldsThatSuitIt(t *testing.T) {
	for resource := range Resources {
		d := resource.Definition()
		check := func(role string, field Field, in Scope, overTime OverTime) {
			if row := field.Definition(); row.In&in != in || overTime != OverTimeNone && row.OverTime != overTime {
				t.Errorf("%s cannot be the %s of %s: its scope or its summary over time is wrong", field, role, resource)
			}
		}
		check("use", d.Use, inWorkload, OverTimeLevel)
		check("allocation", d.Allocation, inWorkload, OverTimeLast)
		check("limit", d.Limit, inWorkload, OverTimeLast)
		check("capacity", d.Capacity, InNode, OverTimeNone)
		check("amount", d.Amount, InShare, OverTimeNone)
		check("share", d.Share, InShare, OverTimeNone)
		if d.Metering == ByRate {
			check("busy time", d.Busy, inPublished, OverTimeRise)
		} else {
			check("free part", d.Free, InNode, OverTimeNone)
		}
		if d.Metering == 0 || d.Name == "" || d.Unit == "" || d.BilledSize <= 0 || d.SizeStep <= 0 {
			t.Errorf("the row %+v is not complete", d)
		}
	}
}

func TestANodeUsesTheMemoryThatIsNotAvailable(t *testing.T) {
	const absent = -1
	for _, c := range []struct{ total, available, want float64 }{{100, 30, 70}, {100, 120, 0}, {100, absent, absent}, {absent, 30, absent}} {
		var heartbeat Values
		heartbeat.Set(MemTotalBytes, c.total)
		heartbeat.Set(MemAvailableBytes, c.available)
		if used, known := Memory.NodeUse(&heartbeat); known != (c.want != absent) || known && used != c.want {
			t.Errorf("for %+v the use is %v, and known is %v", c, used, known)
		}
	}
}

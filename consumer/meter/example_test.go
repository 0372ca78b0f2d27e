package meter_test

import (
	"fmt"
	"time"

	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/consumer/meter"
	"github.com/usagebus/usagebus/schema"
)

// TimeIdle is a user's own meter: the seconds in which a value was under 0.1.
type TimeIdle struct{ seconds float64 }

func (m *TimeIdle) Add(value float64, span time.Duration) {
	if value < 0.1 {
		m.seconds += span.Seconds()
	}
}

func (m *TimeIdle) Merge(other *TimeIdle)  { m.seconds += other.seconds }
func (m *TimeIdle) Value() (float64, bool) { return m.seconds, true }

func Example() {
	maxRSS := meter.New[meter.Max](schema.MemAnonBytes)
	averageCPU := meter.New[meter.Average](schema.CPUCores)
	idle := meter.New[TimeIdle](schema.CPUCores)

	var h history.History
	for i, snapshot := range []struct{ cpuUS, rss float64 }{{0, 100}, {2e6, 300}, {2e6, 200}, {3e6, 200}} {
		stamp := schema.Stamp{Node: "n", Run: "r", UptimeUS: int64(i+1) * 1e6}
		sample := &schema.Message{Type: schema.TypeContainer, Stamp: stamp, Workload: schema.Workload{ID: "web"}}
		sample.Values.Set(schema.CPUUsageUS, snapshot.cpuUS)
		sample.Values.Set(schema.MemAnonBytes, snapshot.rss)
		tick := &history.Tick{
			Heartbeat: &schema.Message{Type: schema.TypeNode, Stamp: stamp, Seq: int64(2*i + 2)},
			Messages:  []*schema.Message{sample},
		}
		h.Apply(tick) // in a consumer, the feed has done this
		maxRSS.Observe(tick, &tick.Series[0])
		averageCPU.Observe(tick, &tick.Series[0])
		idle.Observe(tick, &tick.Series[0])
	}
	fmt.Println(maxRSS.Value())
	fmt.Println(averageCPU.Value())
	fmt.Println(idle.Value())
	// Output:
	// 300 true
	// 1 true
	// 1 true
}

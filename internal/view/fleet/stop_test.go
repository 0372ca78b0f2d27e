package fleet_test

import (
	"testing"
	"time"

	. "github.com/usagebus/usagebus/consumer/consumertest"
	"github.com/usagebus/usagebus/internal/view/fleet"
	"github.com/usagebus/usagebus/schema"
)

func TestTheLastTickOfAStopLeavesTheRatesAsTheyWere(t *testing.T) {
	f, feed := newFeed(t)
	n := NewNode("n", 4, 4096)
	sample := func(cores, writtenBytes, memMiB float64) schema.Message {
		m := Container("web", 0, memMiB)
		n.Values.Set(schema.CPUCores, cores)
		m.Values.Set(schema.CPUCores, cores)
		m.Values.Set(schema.IOWriteBytes, writtenBytes)
		return m
	}
	Deliver(t, feed, n.Tick(0, sample(1, 0, 1)))
	Deliver(t, feed, n.Tick(time.Second, sample(1, 1000, 1)))
	Deliver(t, feed, AtStop(n.Tick(1010*time.Millisecond, sample(4, 2000, 2))))
	f.Read(func(v *fleet.View) {
		node := v.Nodes["n"]
		web := node.Containers["web"]
		if web.Rates.IOBytes != 1000 || web.Sample.Values.OrZero(schema.CPUCores) != 1 || node.Heartbeat.Values.OrZero(schema.CPUCores) != 1 {
			t.Errorf("the container has %+v and %s", web.Rates, web.Sample.AppendJSON(nil))
		}
		for resource, want := range map[schema.Resource]float64{schema.CPU: 1, schema.Memory: 2 * MiB} {
			for _, got := range web.Trace.Last(1, int(resource)) {
				if got != want {
					t.Errorf("the last point of %s is %v", resource, got)
				}
			}
		}
	})
}

func TestARenamedNodeIsShownUnderItsNewNameAlone(t *testing.T) {
	f, feed := newFeed(t)
	n, web := NewNode("old", 4, 4096), Container("web", 1, 1)
	Deliver(t, feed, n.Tick(0, web))
	n.Name, n.Run, n.Seq = "new", "run-2", 0
	Deliver(t, feed, RenamedFrom("old", n.Tick(time.Second, web)))
	f.Read(func(v *fleet.View) {
		if len(v.Nodes) != 1 || v.Nodes["new"] == nil {
			t.Errorf("the nodes are %v", v.Nodes)
		}
	})
}

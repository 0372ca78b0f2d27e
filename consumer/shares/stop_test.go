package shares_test

import (
	"testing"
	"time"

	. "github.com/usagebus/usagebus/consumer/consumertest"
)

func TestTheLastTickOfAStopIsNoSpikeAndNoDip(t *testing.T) {
	// The kernel's counter moves in steps, so 10 ms can show any rate from 0 to 4 cores for one.
	for cpuSeconds, want := range map[float64]string{
		101.04: "1#web#web#1.0297#256#0.257426#0.25#0.257426",
		101:    "1#web#web#0.990099#256#0.247525#0.25#0.25",
	} {
		r, n := rig{t: t, config: usage}, NewNode("n", 4, 1024)
		r.send(n.Tick(0, Container("web", 100, 256)), n.Tick(second, Container("web", 101, 256)))
		r.expect("0#web#web#1#256#0.25#0.25#0.25")
		r.send(AtStop(n.Tick(second+10*time.Millisecond, Container("web", cpuSeconds, 256))))
		r.advance(2*second + second/2)
		r.expect(want)
	}
}

func TestAStopJustAfterTheStartGivesNoRate(t *testing.T) {
	r, n := rig{t: t, config: usage}, NewNode("n", 4, 1024)
	r.send(n.Tick(0, Container("web", 100, 256)), AtStop(n.Tick(10*time.Millisecond, Container("web", 100.04, 256))))
	r.advance(second + second/2)
	r.expect()
}

func TestARenamedNodeCountsOnceAndWithoutAGap(t *testing.T) {
	r, n := rig{t: t, config: usage}, NewNode("old", 4, 1024)
	r.send(n.Tick(0, Container("web", 100, 256)), n.Tick(second, Container("web", 101, 256)))
	r.send(AtStop(n.Tick(second+second/4, Container("web", 101.25, 256))))
	n.Name, n.Run, n.Seq = "new", "run-2", 0
	for _, at := range []time.Duration{second + second/2, 2 * second, 3 * second} {
		r.send(RenamedFrom("old", n.Tick(at, Container("web", 100+at.Seconds(), 256))))
	}
	r.expect("0#web#web#1#256#0.25#0.25#0.25", "1#web#web#1#256#0.25#0.25#0.25", "2#web#web#1#256#0.25#0.25#0.25")
}

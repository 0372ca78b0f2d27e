package alerts_test

import (
	"testing"
	"time"

	. "github.com/usagebus/usagebus/consumer/consumertest"
	"github.com/usagebus/usagebus/schema"
)

// using returns a sample with so much CPU time, and the rate that its publisher worked out.
func using(cpuSeconds, cores, kills float64) schema.Message {
	m := Container("web", cpuSeconds, 100)
	m.Values.Set(schema.CPUCores, cores)
	m.Values.Set(schema.OOMKills, kills)
	return m
}

func TestAStopAndAQuickRestartSetOffOnlyWhatReallyHappened(t *testing.T) {
	const rules = `rules:
- {alert: Spike, when: 'cpu_cores > 2 || rate(cpu_usage_us) > 2e6 || max(cpu_cores, "1m") > 2 || rate(cpu_usage_us, "1m") > 2e6'}
- {alert: Dip, when: 'cpu_cores < 0.5 || rate(cpu_usage_us) < 5e5 || increase(cpu_usage_us) < 5e5 || min(increase(cpu_usage_us), "1m") < 5e5'}
- {alert: Steady, when: cpu_cores > 0.9 && cpu_cores < 1.1}
- {alert: Killed, when: increase(oom_kills) > 0}
- {alert: Silent, scope: node, when: silent}`
	const ms = time.Millisecond
	for _, last := range []schema.Message{using(5.04, 4, 1), using(5, 0, 1)} {
		r, n := newRig(t, rules), NewNode("n", 4, 1024)
		for second := range 6 {
			r.run(n, second, second+1, using(float64(second), 1, 0))
		}
		r.expect("0s Steady firing n/web")
		Deliver(t, r.feed, AtStop(n.Tick(5010*ms, last)))
		r.expect("5s Killed firing n/web")

		n.Run, n.Seq = "run-2", 0
		Deliver(t, r.feed, n.Tick(5020*ms, using(5.08, -1, 1)))
		r.run(n, 6, 7, using(6, 1, 1))
		r.expect("6s Killed resolved n/web")

		Deliver(t, r.feed, AtStop(n.Tick(6300*ms, using(6.3, 1, 1))))
		r.wait(7, 10)
		r.expect("9s Silent firing n/")
	}
}

func TestPipelineLossTellsThinningFromLoss(t *testing.T) {
	for thinned, want := range map[int64]string{
		0: "3 messages of n were lost or left the stream unread",
		1: "2 messages of n were lost or left the stream unread",
		3: "3 messages of n were thinned out of a full outbox, which costs resolution and no usage",
	} {
		r, n := newRig(t, ""), NewNode("n", 4, 1024)
		r.run(n, 0, 2)
		n.Seq += 3
		Deliver(t, r.feed, WithHeartbeat(n.Tick(seconds(2)), func(m *schema.Message) { m.ThinnedMessages = thinned }))
		r.expect("2s PipelineLoss firing n/")
		if got := r.changes[0].Annotations["summary"]; got != want {
			t.Errorf("with %d thinned it says %q", thinned, got)
		}
	}
}

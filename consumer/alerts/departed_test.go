package alerts_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer"
	. "github.com/usagebus/usagebus/consumer/consumertest"
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/schema"
)

func (r *rig) savedBytes() int {
	state, err := r.machine.Save()
	r.check(err)
	return len(state)
}

func TestNextToNothingIsKeptOfADeadNodesWorkloads(t *testing.T) {
	deadFor := func(containers, minutes int) int {
		r, dead, alive := newRig(t, ""), NewNode("dead", 4, 1024), NewNode("alive", 4, 1024)
		var messages []schema.Message
		for i := range containers {
			m := near(fmt.Sprint("c", i), 0.95)
			m.Values.Set(schema.MemPressureFullUS, 0)
			messages = append(messages, Event(schema.EventOOM, m), m)
		}
		r.run(dead, 0, 3, messages...)
		r.run(alive, 3, 60*minutes)
		return r.savedBytes()
	}
	if bare, early, late := deadFor(0, 31), deadFor(200, 4), deadFor(200, 31); late != bare || early < 20*bare {
		t.Errorf("the state has %d bytes after 4 minutes and %d after 31, and %d for a node with no workloads", early, late, bare)
	}
}

func TestAWideWindowOutlastsAShorterSilence(t *testing.T) {
	r := newRig(t, `rules: [{alert: Fell, when: 'mem_limit_ratio < max(mem_limit_ratio, "1h")'}]`)
	away, alive := NewNode("away", 4, 1024), NewNode("alive", 4, 1024)
	r.run(away, 0, 2, near("web", 0.9))
	r.run(alive, 2, 1800)
	r.run(away, 1800, 1801, near("web", 0.5))
	r.expect("30m0s Fell firing away/web")
}

func TestPastTheLimitTheLongestSilentNodesAreForgotten(t *testing.T) {
	r := newRig(t, "rules: [{alert: Silent, scope: node, when: silent}]")
	clock := consumer.Clock{Now: Epoch}
	for i := range consumer.MaxNodes + 2 {
		clock.Now = clock.Now.Add(time.Microsecond)
		heartbeat := &schema.Message{IntervalUS: 1e6, Stamp: schema.Stamp{Node: fmt.Sprint(i)}}
		r.check(r.machine.Observe(&history.Tick{Heartbeat: heartbeat, Time: clock.Now}, clock))
	}
	_, err := r.machine.Advance(consumer.Clock{Now: Epoch.Add(time.Minute)})
	r.check(err)
	oldest := slices.ContainsFunc(r.changes, func(a *schema.Alert) bool { return a.Labels["node"] == "0" || a.Labels["node"] == "1" })
	if len(r.changes) != consumer.MaxNodes || oldest {
		t.Errorf("%d nodes are missed; the oldest are among them: %v", len(r.changes), oldest)
	}
}

func TestARenamedNodesOldNameIsGoneForGood(t *testing.T) {
	const rules = `rules:
- {alert: Silent, scope: node, when: silent}
- {alert: Near, when: mem_limit_ratio > 0.9}
- {alert: Killed, scope: event, when: event == "oom", keep_firing_for: 1h}`
	for away, want := range map[int][]string{
		2:  {"2s Near resolved old/web", "2s Killed resolved old/web", "2s Near firing new/web"},
		20: {"4s Silent firing old/", "20s Silent resolved old/", "20s Near resolved old/web", "20s Killed resolved old/web", "20s Near firing new/web"},
	} {
		r, n, web := newRig(t, rules), NewNode("old", 4, 1024), near("web", 0.95)
		r.run(n, 0, 2, Event(schema.EventOOM, web), web)
		r.expect("0s Near firing old/web", "0s Killed firing old/web")
		r.wait(2, away-1)
		n.Name, n.Run, n.Seq = "new", "run-2", 0
		for second := away; second < away+60; second++ {
			Deliver(t, r.feed, RenamedFrom("old", n.Tick(seconds(second), web)))
		}
		r.expect(want...)
	}
}

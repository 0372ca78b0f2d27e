package alerts_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/alerts"
	. "github.com/usagebus/usagebus/consumer/consumertest"
	"github.com/usagebus/usagebus/schema"
)

// watchRig judges consumers by the built-in rules, a second at a time.
type watchRig struct {
	*rig
	consumers *alerts.Consumers
	second    int
}

func newWatchRig(t *testing.T) *watchRig {
	r := &watchRig{rig: &rig{t: t}}
	r.consumers = alerts.NewConsumers(r.rules())
	return r
}

func (r *watchRig) rules() *alerts.Rules {
	set, err := alerts.LoadRules(r.config.Rules)
	r.check(err)
	return set
}

func (r *watchRig) now() time.Time { return Epoch.Add(seconds(r.second)) }

// start returns the status of a consumer that starts now.
func (r *watchRig) start(host, name string, machines ...string) *schema.Status {
	return &schema.Status{Host: host, Name: name, Machines: machines, StartedUS: r.now().UnixMicro(), IntervalUS: consumer.StatusInterval.Microseconds()}
}

// hear lets so many seconds pass, in which some consumers are heard.
func (r *watchRig) hear(count int, statuses ...*schema.Status) {
	for end := r.second + count; r.second < end; r.second++ {
		for _, status := range statuses {
			r.consumers.Observe(status, r.now())
		}
		for _, a := range r.consumers.Advance(r.now()) {
			r.told = append(r.told, fmt.Sprint(seconds(r.second), " ", a.Alert, " ", a.State, " ", a.Labels["host"], "/", a.Labels["consumer"]))
		}
	}
}

// restart is a crash, unless Leave came first, and a start so many seconds later.
func (r *watchRig) restart(away int) {
	state, err := r.consumers.Save()
	r.check(err)
	r.second += away
	r.consumers = alerts.NewConsumers(r.rules())
	r.check(r.consumers.Restore(state, r.now()))
}

func TestAConsumerWhoseWorkIsTakenOverIsNotMissed(t *testing.T) {
	r := newWatchRig(t)
	r.hear(10, r.start("hub", "up", "shares", "alerts", "log"))
	r.hear(300, r.start("hub", "log", "log"), r.start("hub", "shares", "shares"))
	r.hear(300, r.start("hub", "up", "shares", "alerts", "log"))
	r.hear(300, r.start("renamed", "up", "shares", "alerts", "log"))
	r.expect()
}

func TestAnotherInstanceOrHostHidesNoDeath(t *testing.T) {
	r := newWatchRig(t)
	r.hear(10, r.start("a", "shares", "shares"), r.start("a", "by-allocation", "shares"), r.start("b", "shares", "shares"))
	r.hear(100, r.start("a", "by-allocation", "shares"), r.start("b", "shares", "shares"), r.start("a", "log", "log"))
	r.expect("1m24s ConsumerSilent firing a/shares")
}

func TestOnlyASilenceThatWeCouldHearCounts(t *testing.T) {
	r := newWatchRig(t)
	back, gone := r.start("hub", "back"), r.start("hub", "gone")
	r.hear(10, back, gone)
	for range 300 {
		r.consumers.Interrupted(r.now())
		r.hear(1)
	}
	r.hear(100, back)
	r.expect("6m26s ConsumerSilent firing hub/gone")

	r.consumers.Leave()
	r.restart(3600)
	r.hear(600) // back may have been stopped on purpose meanwhile
	r.expect()

	r.hear(1, back, gone)
	r.expect("1h16m50s ConsumerSilent resolved hub/gone")
	r.restart(60)
	r.hear(100, back)
	r.expect("1h19m8s ConsumerSilent firing hub/gone")
	r.hear(24*3600, back)
	r.expect("25h17m52s ConsumerSilent resolved hub/gone")
}

func TestALossIsToldOnceThoughEitherSideRestarts(t *testing.T) {
	r := newWatchRig(t)
	log := r.start("hub", "log")
	log.LostMessages = 100
	r.hear(10, log)
	r.restart(10)
	r.check(r.consumers.Use(r.rules()))
	r.hear(400, log)
	r.expect("0s ConsumerLoss firing hub/log", "5m1s ConsumerLoss resolved hub/log")

	r.restart(10)
	r.hear(10, log)
	r.expect()
	again := r.start("hub", "log")
	again.LostMessages = 1
	r.hear(400, again, log) // and an older program of the same name goes on
	r.expect("7m20s ConsumerLoss firing hub/log", "12m21s ConsumerLoss resolved hub/log")
}

func TestAnAlertOfAConsumerEndsWithItsRuleOrItsStop(t *testing.T) {
	r := newWatchRig(t)
	a, b := r.start("hub", "a"), r.start("hub", "b")
	a.Trouble, b.Trouble = "full", "full"
	r.hear(61, a, b)
	a.Stopping = true
	r.hear(1, a, b)
	r.check(r.consumers.Use(new(alerts.Rules)))
	r.hear(1, b)
	r.expect("1m0s ConsumerUnhealthy firing hub/a", "1m0s ConsumerUnhealthy firing hub/b",
		"1m1s ConsumerUnhealthy resolved hub/a", "1m2s ConsumerUnhealthy resolved hub/b")
}

func TestPastTheLimitOnlyAStoppedConsumerGivesWay(t *testing.T) {
	r := newWatchRig(t)
	admitted := 0
	for i := range 2 * alerts.MaxConsumers {
		status := r.start("hub", fmt.Sprint(i))
		status.Stopping = i < 10
		if r.consumers.Admit(status) == nil {
			r.consumers.Observe(status, r.now())
			admitted++
		}
	}
	if want := alerts.MaxConsumers + 1 + 10; admitted != want {
		t.Errorf("%d were admitted, want %d", admitted, want)
	}
	r.check(r.consumers.Admit(r.start("hub", "10")))
}

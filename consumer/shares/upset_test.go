package shares_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/usagebus/usagebus/consumer/consumertest"
)

func TestUpsetsGiveNoSpikeOrStall(t *testing.T) {
	for name, c := range map[string]struct {
		node, broker    time.Duration
		reboot, restart bool
	}{
		"node ahead": {node: time.Hour}, "node back": {node: -time.Hour},
		"broker ahead": {broker: time.Hour}, "broker back": {broker: -time.Hour},
		"both ahead": {node: time.Hour, broker: time.Hour}, "both back": {node: -time.Hour, broker: -time.Hour},
		"reboot": {reboot: true, restart: true}, "reboot and back": {reboot: true, restart: true, node: -time.Hour, broker: -time.Hour},
		"counter restarts": {restart: true},
	} {
		r, n := rig{t: t, config: usage}, NewNode("n", 4, 100)
		used, step := 5000.0, time.Duration(0)
		for s := range 20 {
			if used++; s == 10 {
				if n.Skew, step = c.node, c.broker; c.restart {
					used = 0
				}
				if c.reboot {
					n.Run, n.BootID, n.Seq, n.Booted = "run-2", "boot-2", 0, Epoch.Add(9500*time.Millisecond)
				}
			}
			tick := n.Tick(time.Duration(s)*second, Container("t", used, 0))
			for i := range tick {
				tick[i].Time = tick[i].Time.Add(step)
			}
			r.send(tick)
		}
		got := r.out.String()
		ticks, steady := strings.Count(got, "\n"), strings.Count(got, "#t#t#1#0#")
		if steady < 17 || ticks > 20 || steady+strings.Count(got, "#t#t#0#0#") != ticks {
			t.Errorf("%s:\n%s", name, got)
		}
	}
}

func TestRestartPrintsNoStaleTicks(t *testing.T) {
	r, n := rig{t: t, config: usage}, NewNode("n", 4, 100)
	r.send(n.Tick(0, Container("t", 0, 0)), n.Tick(second, Container("t", 1, 0)))
	r.advance(30 * second)
	r.advance(31*second + second/2)
	r.expect("0#t#t#1#0#0.25#0#0.25")
	r.send(n.Tick(32*second, Container("t", 63, 0)))
	r.expect("1#t#t#2#0#0.5#0#0.5")
}

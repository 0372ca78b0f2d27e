package chaos

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/alerts"
	. "github.com/usagebus/usagebus/consumer/consumertest"
	"github.com/usagebus/usagebus/consumer/output"
	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
	"github.com/usagebus/usagebus/schema"
)

const upsetRules = `rules:
  - {alert: Spike, scope: container, when: 'rate(cpu_usage_us, "2s") > 1.1e6'}
  - {alert: Negative, scope: container, when: 'rate(cpu_usage_us, "2s") < 0'}
  - {alert: Silent, scope: node, when: silent}
  - {alert: Full, scope: container, when: mem_working_set_bytes > 1MiB, for: 3s}
`

type changes []string

func (c *changes) Changed(a *schema.Alert, _ consumer.Clock) error {
	*c = append(*c, fmt.Sprint(a.Alert, " ", a.State))
	return nil
}

func (*changes) CaughtUp([]*schema.Alert) error { return nil }

// The shares have the same test in their own package.
func TestSteppedClocksUpsetNeitherTheLogNorTheAlerts(t *testing.T) {
	const ticks, upsetAt = 20, 10
	config := alerts.Config{Rules: lab.File(t, "rules", upsetRules)}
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
		t.Run(name, func(t *testing.T) {
			dir, outputs, told := t.TempDir(), new(output.Set), new(changes)
			defer outputs.Close()
			log := must.Get(usagelog.New(usagelog.Config{Window: time.Second}, must.Get(usagelog.OpenFolder(dir, usagelog.Retention{}, outputs))))
			feed, n := consumer.NewFeed(log, must.Get(alerts.New(config, nil, told))), NewNode("n", 4, 100)
			used, wantUS, step := 5000.0, int64(ticks-1)*1e6, time.Duration(0)
			for s := range ticks {
				if used++; s == upsetAt {
					if n.Skew, step = c.node, c.broker; c.restart {
						used, wantUS = 0, wantUS-1e6
					}
					if c.reboot {
						n.Run, n.BootID, n.Seq, n.Booted = "run-2", "boot-2", 0, Epoch.Add(upsetAt*time.Second-time.Second/2)
					}
				}
				// The memory rises just before the upset, so that Full is pending through it.
				tick := n.Tick(time.Duration(s)*time.Second, Container("t", used, max(0, float64(s-upsetAt+3))))
				for i := range tick {
					tick[i].Time = tick[i].Time.Add(step)
				}
				Deliver(t, feed, tick)
			}
			must.Do(log.Finish(consumer.Clock{}))

			if got := loggedCPU(t, dir, usagelog.Day)["t"]; got != wantUS {
				t.Errorf("the log has %d µs, want %d", got, wantUS)
			}
			expectAtMostOneCore(t, dir)
			if !slices.Equal(*told, changes{"Full firing"}) {
				t.Errorf("the alerts are %q", *told)
			}
		})
	}
}

func expectAtMostOneCore(t *testing.T, logDir string) {
	t.Helper()
	for key, amounts := range readLog(t, logDir, usagelog.Window) {
		if amounts.CPUUS < 0 || float64(amounts.CPUUS) > 1.01e6*amounts.Seconds {
			t.Errorf("the window %+v has %+v", key, amounts)
		}
	}
}

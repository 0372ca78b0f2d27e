package chaos

import (
	"testing"
	"time"

	"github.com/usagebus/usagebus/internal/test/lab"
)

func TestCountersThatStartAgainGiveNoSpikeAndNoStall(t *testing.T) {
	lab.AnyKernel(t)
	for name, restart := range map[string]func(*node, *container){
		"a reboot": func(n *node, c *container) {
			n.kill()
			n.machine.SetBootID("second")
			c.SetUsed(time.Millisecond)
			n.start()
		},
		// Only the boot id says that the two hours were not used in one tick.
		"a reboot with a higher counter": func(n *node, c *container) {
			n.kill()
			n.machine.SetBootID("second")
			c.SetUsed(3 * time.Hour)
			n.start()
		},
		"a counter that is reset": func(_ *node, c *container) { c.SetUsed(0) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := embeddedServer(t)
			n, r := s.newNode("node", 1, interval, 1), s.newReader(sharesConsumer)
			c := n.all[0]
			c.SetUsed(time.Hour)
			n.start()
			r.start()
			r.awaitOutput(time.Now())
			n.burnThrough(t.Context(), 2, n.process.Load())
			restart(n, c)
			n.awaitTicks(2)
			restarted := time.Now()
			n.burnThrough(t.Context(), 3, n.process.Load())
			r.awaitOutput(time.Now())
			r.stop()

			var coresAfter float64
			for us, rows := range parseShares(t, r.path()) {
				cores := rows[c.tenant].CPUCores
				if cores < 0 || cores > lab.FakeCPUs {
					t.Errorf("a rate of %v cores", cores)
				}
				if us > restarted.UnixMicro() {
					coresAfter += cores
				}
			}
			if coresAfter == 0 {
				t.Errorf("no CPU is counted afterwards:\n%s", textOf(r.path()))
			}
			if series := s.read(n)[n].series[c.id]; len(series) != 2 {
				t.Errorf("the container has the incarnations %v, want two", series)
			}
		})
	}
}

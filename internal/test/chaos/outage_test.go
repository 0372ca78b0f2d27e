package chaos

import (
	"flag"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/test/must"
)

var outageInterval = flag.Duration("outage-interval", time.Second, "the publisher's interval in BenchmarkOutage")

// BenchmarkOutage takes the broker from a node of 1,000 containers for 600 ticks.
func BenchmarkOutage(b *testing.B) {
	const containers, outageTicks, catchUpLimit = 1000, 600, 30 * time.Second
	for b.Loop() {
		s := embeddedServer(b)
		n := s.newNode("big", containers, *outageInterval, 1)
		n.start()
		n.awaitDelivery()
		s.brokers[0].stop()
		for until := n.ticks() + outageTicks; n.ticks() < until && !n.process.Load().Exited(); {
			n.betweenTicks(n.burnLasting)
		}
		taken, backlog := n.ticks(), n.metric("outbox_bytes")

		began, cpuBefore := time.Now(), n.cpuSeconds()
		s.brokers[0].start()
		lab.Poll(b, "an empty outbox", func() bool { return n.metric("outbox_ticks") == 0 })
		took, cpu := time.Since(began), n.cpuSeconds()-cpuBefore+s.brokers[0].cpuSeconds()
		n.awaitDelivery()
		n.stop()

		r := s.read(n)[n]
		if n.audit(r); r.runs[0].ticks < taken {
			b.Errorf("the stream has %d ticks of at least %d", r.runs[0].ticks, taken)
		}
		if took > catchUpLimit {
			b.Errorf("catching up took %v, and the limit is %v", took, catchUpLimit)
		}
		b.ReportMetric(took.Seconds(), "catch-up-s")
		b.ReportMetric(cpu, "catch-up-cpu-s")
		b.ReportMetric(backlog, "outbox-bytes")
		b.ReportMetric(float64(r.runs[0].ticks), "ticks")
	}
}

func (d *daemon) cpuSeconds() float64 {
	return must.Get(must.Get(procfs.NewProc(d.process.Load().Pid)).Stat()).CPUTime()
}

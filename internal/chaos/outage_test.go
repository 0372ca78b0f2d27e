package chaos

import (
	"flag"
	"testing"
	"time"

	"github.com/prometheus/procfs"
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
		for until := n.ticks() + outageTicks; n.ticks() < until && !n.process.Load().Exited(); time.Sleep(n.interval) {
			n.burn()
		}
		taken, backlog := n.ticks(), metric(n.health, "outbox_bytes")

		began, cpuBefore := time.Now(), n.cpuSeconds()
		s.brokers[0].start()
		await(b, "an empty outbox", func() bool { return metric(n.health, "outbox_ticks") == 0 })
		took, cpu := time.Since(began), n.cpuSeconds()-cpuBefore+s.brokers[0].cpuSeconds()
		n.awaitDelivery()
		n.stop()

		r := s.read()[n.name]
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
	return must(must(procfs.NewProc(d.process.Load().Pid)).Stat()).CPUTime()
}

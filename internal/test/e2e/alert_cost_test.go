package e2e

import (
	"os/exec"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/test/lab"
	"github.com/usagebus/usagebus/internal/view/fleet/fleettest"
)

const costContainers = 1000

// BenchmarkAlertsLive gives the peak memory and the CPU of usagebus-alerts
// with the built-in rules, over two checkpoints.
func BenchmarkAlertsLive(b *testing.B) {
	const length = 70 * time.Second
	s := newSite(b)
	s.startBroker()
	fleettest.New(costContainers).Publish(b, s.url())
	judge := s.start("usagebus-alerts")
	time.Sleep(length)
	process, _ := procfs.NewProc(judge.Pid) // the readings fail if this did
	stat, statErr := process.Stat()
	status, err := process.NewStatus()
	if err != nil || statErr != nil {
		b.Fatal(err, statErr)
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(stat.CPUTime()/length.Seconds(), "cores")
	b.ReportMetric(float64(status.VmHWM)/(1<<20), "peak-MiB")
	b.ReportMetric(float64(status.RssAnon)/(1<<20), "anon-MiB")
}

// BenchmarkBacktest replays stored ticks through the built-in rules.
func BenchmarkBacktest(b *testing.B) {
	const ticks = 400
	s, cluster := newSite(b), fleettest.New(costContainers)
	s.startBroker()
	conn, err := nats.Connect(s.url())
	if err != nil {
		b.Fatal(err)
	}
	defer conn.Close()
	first := time.Now().Truncate(time.Second)
	for second := range ticks {
		for _, tick := range cluster.Tick(first.Add(time.Duration(second) * time.Second)) {
			for _, d := range tick[:len(tick)-1] {
				_ = conn.Publish(d.Subject, d.Payload) // the request meets the same error
			}
			if _, err := conn.Request(tick[len(tick)-1].Subject, tick[len(tick)-1].Payload, lab.Patience); err != nil {
				b.Fatal(err)
			}
		}
	}
	program := lab.Program(b, "usagebus-alerts")
	var cpu time.Duration
	for b.Loop() {
		backtest := exec.Command(program, "backtest", "--data-dir", s.dataDir)
		if out, err := backtest.CombinedOutput(); err != nil {
			b.Fatalf("%v: %s", err, out)
		}
		cpu += backtest.ProcessState.UserTime() + backtest.ProcessState.SystemTime()
	}
	samples := float64(b.N * ticks * costContainers)
	b.ReportMetric(samples/b.Elapsed().Seconds(), "samples/s")
	b.ReportMetric(samples/cpu.Seconds(), "samples/cpu-s")
}

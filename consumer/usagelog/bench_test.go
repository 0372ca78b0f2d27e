package usagelog_test

import (
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/consumer/usagelog"
	"github.com/usagebus/usagebus/internal/test/logtest"
)

type discard struct{}

func (discard) Append(usagelog.File, []byte) error         { return nil }
func (discard) Await([]usagelog.Awaited)                   {}
func (discard) Tidy(time.Time, func(time.Time) bool) error { return nil }

// threadTime is the CPU time of the calling thread, which other load does not stretch.
func threadTime() time.Duration {
	var now unix.Timespec
	check(unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now))
	return time.Duration(now.Nano())
}

func liveHeap() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// BenchmarkMachine times the log's own share of 1,000 containers at one tick a second, records
// included, from just before the end of an hour. Use -benchtime 4000x to pass the next one too.
func BenchmarkMachine(b *testing.B) {
	const containers = 1000
	runtime.LockOSThread()
	node := logtest.NewNode("n", containers, time.Date(2027, 1, 1, 0, 55, 0, 0, time.UTC))
	machine := must(usagelog.New(usagelog.Config{Window: 5 * time.Minute}, discard{}))
	var past history.History
	var spent time.Duration
	for b.Loop() {
		tick := node.Next(time.Second)
		past.Apply(tick)
		began := threadTime()
		check(machine.Observe(tick, consumer.Clock{Now: tick.Time}))
		spent += threadTime() - began
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(spent.Nanoseconds())/float64(b.N*containers), "ns/sample")
	began := threadTime()
	b.ReportMetric(float64(len(must(machine.Save())))/containers, "state-B/container")
	b.ReportMetric(float64((threadTime()-began).Microseconds())/containers, "save-µs/container")
	withMachine := liveHeap()
	runtime.KeepAlive(machine)
	b.ReportMetric((withMachine-liveHeap())/containers, "heap-B/container")
	runtime.KeepAlive(&past)
	runtime.KeepAlive(node)
}

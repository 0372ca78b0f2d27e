package consumer

import (
	"context"
	"time"

	"github.com/usagebus/usagebus/consumer/internal/runner"
	"github.com/usagebus/usagebus/internal/platform/health"
)

// Monitor gathers what a program says of itself, for --health and for systemd. It calls
// the functions that it is given from other goroutines.
type Monitor interface {
	// Check adds a condition that fails /healthz.
	Check(func() error)
	// Pulse returns a function for a loop to call at each turn. If none comes within the limit, the program is taken to hang.
	Pulse(loop string, limit time.Duration) (beat func())
	// Counter and Gauge add the metric usagebus_<name>.
	Counter(name, help string, read func() float64, labels ...Label)
	Gauge(name, help string, read func() float64, labels ...Label)
	// Ready says that the program has started.
	Ready()
	// Trouble returns what fails /healthz now.
	Trouble() error
}

// Label tells apart metrics of one name.
type Label = struct{ Name, Value string }

// orNone returns a monitor that ignores all it is told, in place of a nil one.
func orNone(monitor Monitor) Monitor {
	if monitor == nil {
		return (*health.Monitor)(nil)
	}
	return monitor
}

// run gives a monitor the metrics of a feed and of its runner, and runs that.
func run(ctx context.Context, feed *Feed, monitor Monitor, r *runner.Runner) error {
	monitor = orNone(monitor)
	locked := func(read func() float64) func() float64 {
		return func() float64 {
			r.Lock.Lock()
			defer r.Lock.Unlock()
			return read()
		}
	}
	stats := &feed.stats
	for _, c := range []struct {
		name, help string
		count      *int64
	}{
		{"ticks", "Nodes' ticks applied.", &stats.Ticks},
		{"late_ticks", "Ticks applied from a backlog.", &stats.Late},
		{"repeated_ticks", "Ticks dropped as repeats.", &stats.Repeats},
		{"incomplete_ticks", "Ticks given up before they were whole.", &stats.Incomplete},
		{"duplicate_node_ticks", "Ticks dropped because another live publisher has the node's name.", &stats.Duplicates},
		{"gaps", "Jumps in a node's seq or in the stream.", &stats.Gaps},
		{"missed_messages", "Messages that jumps in nodes' seq passed over.", &stats.Missed},
		{"expired_messages", "Messages that left the stream before they were read.", &stats.Expired},
		{"skipped_messages", "Messages that were malformed or past a limit.", &stats.Skipped},
	} {
		monitor.Counter("consumer_"+c.name+"_total", c.help, locked(func() float64 { return float64(*c.count) }))
	}
	monitor.Gauge("consumer_lag_seconds", "How far behind the stream the consumer is.", locked(func() float64 { return r.Lag().Seconds() }))
	monitor.Gauge("consumer_unwritten_bytes", "Output that waits for the disk.", locked(func() float64 { return float64(r.Unwritten()) }))
	r.Monitor = monitor
	return r.Run(ctx)
}

package consumer

// register gives the monitor the runner's metrics and checks.
func (r *Runner) register() {
	locked := func(read func() float64) func() float64 {
		return func() (value float64) {
			r.Do(func() { value = read() })
			return value
		}
	}
	stats := &r.Feed.stats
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
		r.Monitor.Counter("consumer_"+c.name+"_total", c.help, locked(func() float64 { return float64(*c.count) }))
	}
	r.Monitor.Gauge("consumer_lag_seconds", "How far behind the stream the consumer is.", locked(func() float64 { return r.lag.Seconds() }))
	r.Monitor.Gauge("consumer_unwritten_bytes", "Output that waits for the disk.", locked(func() float64 { return float64(r.unwritten()) }))
	r.Monitor.Check(func() error { return r.Condition().Trouble })
}

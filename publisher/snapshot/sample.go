package snapshot

import "github.com/usagebus/usagebus/schema"

// Sample is the current message of a node or a series. Its collector keeps it
// from tick to tick, and makes a new one for a new incarnation.
type Sample struct {
	schema.Message

	cpuUS, cpuAtUS float64 // the CPU counter as last seen, and the uptime then
}

// SetRates turns the rise of a sample's CPU time into rates, whichever
// collector read it. Call it once in a tick.
func (s *Snapshot) SetRates(sample *Sample) {
	values := &sample.Values
	values.Clear(schema.CPUCores)
	cpuUS, known := values.Get(schema.CPUUsageUS)
	if !known {
		return
	}
	if sample.cpuAtUS == 0 && sample.StartUptimeUS > s.PreviousUptimeUS {
		sample.cpuAtUS = float64(s.PreviousUptimeUS)
	}
	now := float64(s.UptimeUS)
	if sample.cpuAtUS > 0 {
		values.Set(schema.CPUCores, (cpuUS-sample.cpuUS)/(now-sample.cpuAtUS))
	}
	sample.cpuUS, sample.cpuAtUS = cpuUS, now
}

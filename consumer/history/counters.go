package history

import (
	"slices"

	"github.com/usagebus/usagebus/schema"
)

// dipMemoryUS is how long a counter that fell may take to spring back.
const dipMemoryUS = 60e6

var counterFields = slices.DeleteFunc(
	slices.Collect(schema.Fields(schema.InNode|schema.InContainer|schema.InEvent)),
	func(f schema.Field) bool { return !f.IsCounter() })

// counters are the baselines of one series. Times are the node's uptime.
type counters struct {
	Last   schema.Values `msgpack:"last"`
	ReadUS schema.Values `msgpack:"read_us"`
	// FromZero says that the counters were all zero at StartUS.
	FromZero bool  `msgpack:"from_zero,omitempty"`
	StartUS  int64 `msgpack:"start_us,omitempty"`
	// Dips has how far each counter fell lately.
	Dips     *schema.Values `msgpack:"dips,omitempty"`
	DippedUS int64          `msgpack:"dipped_us,omitempty"`
}

// read adds a sample's rises to a reading, which several messages of one tick may share.
func (c *counters) read(sample *schema.Message, into *Reading) {
	into.Sample = sample
	if c.Dips != nil && sample.UptimeUS-c.DippedUS > dipMemoryUS {
		c.Dips = nil
	}
	now := float64(sample.UptimeUS)
	for _, f := range counterFields {
		value, present := sample.Values.Get(f)
		if !present {
			continue
		}
		if last, known := c.Last.Get(f); known || c.FromZero {
			since := max(c.ReadUS.OrZero(f), float64(c.StartUS))
			into.Rise.Add(f, c.rise(f, value-last, sample.UptimeUS))
			into.spansUS.Add(f, max(0, now-since))
		}
		c.Last.Copy(f, &sample.Values)
		c.ReadUS.Set(f, now)
	}
}

// rise tells a dip from a restart by what follows the fall. A counter that
// restarted climbs in small steps, which count. One that dipped springs back,
// and only what it gains beyond the dip counts.
func (c *counters) rise(f schema.Field, step float64, uptimeUS int64) float64 {
	if step < 0 {
		if c.Dips == nil {
			c.Dips = new(schema.Values)
		}
		c.Dips.Add(f, -step)
		c.DippedUS = uptimeUS
		return 0
	}
	if c.Dips == nil || step < c.Dips.OrZero(f)/2 {
		return step
	}
	regained := min(step, c.Dips.OrZero(f))
	c.Dips.Add(f, -regained)
	return step - regained
}

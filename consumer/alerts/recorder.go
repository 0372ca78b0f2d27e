package alerts

import (
	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/schema"
)

// Recorder is a [Sink] that keeps every change, for trying rules out.
type Recorder struct{ Changes []*schema.Alert }

// Changed implements [Sink].
func (r *Recorder) Changed(alert *schema.Alert, _ consumer.Clock) error {
	r.Changes = append(r.Changes, alert)
	return nil
}

// CaughtUp implements [Sink].
func (*Recorder) CaughtUp([]*schema.Alert) error { return nil }

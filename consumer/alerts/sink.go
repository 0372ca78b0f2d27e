package alerts

import (
	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/schema"
)

// Sink takes the machine's results. Its methods are called between messages, and must not wait.
type Sink interface {
	// Changed takes an alert that has just fired or resolved, which it may keep.
	// After a crash it is given again the changes since the last checkpoint.
	Changed(alert *schema.Alert, clock consumer.Clock) error
	// CaughtUp takes all that is firing, each time the consumer has reached the
	// present: after a start, and after any time with [consumer.Clock.Behind].
	CaughtUp(firing []*schema.Alert) error
}

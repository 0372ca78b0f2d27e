package alerts

import (
	"errors"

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

// ConsumerWatcher is a [Sink] that judges the scope consumer, which needs a clock and a broker: see [Consumers].
type ConsumerWatcher interface {
	// WatchConsumers takes the rules when [New] has read them, and after each reload.
	WatchConsumers(*Rules) error
}

// tellSinks gives a change to each sink. To them, one that a backlog caused comes while the consumer is behind.
func (m *Machine) tellSinks(change *schema.Alert, late bool) {
	clock := m.clock
	if late {
		clock.Behind = true
		m.needsResync = true
		m.state.Nodes[change.Labels["node"]].ChangedByBacklog = true
	}
	for _, sink := range m.sinks {
		m.err = errors.Join(m.err, sink.Changed(change, clock))
	}
}

// tellRules gives the rules to each sink that is a [ConsumerWatcher].
func (m *Machine) tellRules() (err error) {
	for _, sink := range m.sinks {
		if watcher, ok := sink.(ConsumerWatcher); ok {
			err = errors.Join(err, watcher.WatchConsumers(&Rules{m.rules}))
		}
	}
	return err
}

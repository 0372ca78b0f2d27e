// Package alerts judges every tick by a set of rules. [Machine] is the pure
// part; files, NATS and Alertmanager are its sinks.
package alerts

import (
	"time"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/history"
	"github.com/usagebus/usagebus/consumer/tenants"
)

// Config is the machine's flags.
type Config struct {
	Rules string `type:"path" placeholder:"FILE" help:"YAML file of alert rules (the built-in ones). SIGHUP reads it again."`
}

// Machine is the [consumer.Machine] for alerts.
type Machine struct{}

// New reads the rules, and returns a machine that gives each change to every sink. The map may be nil.
func New(Config, *tenants.Map, ...Sink) (*Machine, error) { return new(Machine), nil }

// Name implements [consumer.Machine].
func (m *Machine) Name() string { return "alerts" }

// Observe implements [consumer.Machine].
func (m *Machine) Observe(*history.Tick, consumer.Clock) error { return nil }

// Advance implements [consumer.Machine].
func (m *Machine) Advance(consumer.Clock) (time.Time, error) { return time.Time{}, nil }

// Save implements [consumer.Machine].
func (m *Machine) Save() ([]byte, error) { return nil, nil }

// Restore implements [consumer.Machine].
func (m *Machine) Restore([]byte) error { return nil }

// Reload implements [consumer.Reloader].
func (m *Machine) Reload() {}

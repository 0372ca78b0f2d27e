package alerts

import (
	"errors"
	"log/slog"
	"slices"

	"github.com/usagebus/usagebus/consumer"
	"github.com/usagebus/usagebus/consumer/alerts/expression"
	"github.com/usagebus/usagebus/consumer/alerts/rules"
	"github.com/usagebus/usagebus/schema"
)

const stateVersion = 1

type state struct {
	Nodes   map[string]*node    `msgpack:"nodes"`
	Tenants map[string]*subject `msgpack:"tenants"`
	// Retired were firing when their rules went, and resolve at the next advance.
	Retired []*schema.Alert `msgpack:"retired,omitempty"`
}

type savedState struct {
	State state `msgpack:"state"`
	// Windows says what is in each scope's memories.
	Windows [expression.Scopes][]string `msgpack:"windows"`
	Shares  []byte                      `msgpack:"shares,omitempty"`
}

// Save implements [consumer.Machine].
func (m *Machine) Save() (data []byte, err error) {
	saved := savedState{State: m.state}
	for scope := range saved.Windows {
		saved.Windows[scope] = m.rules.Scopes[scope].Windows.Names()
	}
	if m.shares != nil {
		if saved.Shares, err = m.shares.Save(); err != nil {
			return nil, err
		}
	}
	return consumer.MarshalState(stateVersion, &saved)
}

// Restore implements [consumer.Machine]. The state may be from other rules:
// alerts and windows that the present ones have too go on.
func (m *Machine) Restore(data []byte) (err error) {
	saved := savedState{State: m.state}
	if err := consumer.UnmarshalState(data, stateVersion, &saved); err != nil {
		return err
	}
	m.state = saved.State
	byKey := map[string]*rules.Rule{}
	for _, r := range m.rules.Rules {
		byKey[r.Key] = r
	}
	m.eachSubject(func(scope expression.Scope, s *subject) {
		err = errors.Join(err, m.rules.Scopes[scope].Windows.Restore(&s.Memory, saved.Windows[scope]))
		s.Alerts = slices.DeleteFunc(s.Alerts, func(a *alert) bool {
			if a.rule = byKey[a.Rule]; a.rule == nil && a.Firing != nil {
				m.state.Retired = append(m.state.Retired, a.Firing)
			}
			return a.rule == nil
		})
	})
	slices.SortFunc(m.state.Retired, byFingerprint)
	if m.shares == nil {
		clear(m.state.Tenants)
	} else if saved.Shares != nil {
		err = errors.Join(err, m.shares.Restore(saved.Shares))
	}
	for _, n := range m.state.Nodes {
		n.rejudge = true
	}
	return err
}

// Reload implements [consumer.Reloader]. A file that is wrong leaves the old rules running.
func (m *Machine) Reload() {
	if m.config.Rules == "" {
		return
	}
	set, err := rules.Load(m.config.Rules)
	if err == nil {
		err = m.change(set)
	}
	if err != nil {
		slog.Error("cannot reload the rules; the old ones go on", "error", err)
		return
	}
	slog.Info("reloaded the rules", "file", m.config.Rules, "rules", len(set.Rules))
}

// change is a restart with other rules, so that the two cannot differ.
func (m *Machine) change(set *rules.Set) error {
	data, err := m.Save()
	if err != nil {
		return err
	}
	old := *m
	m.use(set)
	if err = m.Restore(data); err != nil {
		*m = old
	}
	return err
}

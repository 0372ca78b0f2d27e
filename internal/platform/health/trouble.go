package health

import "errors"

// Trouble returns what /healthz would say is wrong, or nil. It waits for each check.
func (m *Monitor) Trouble() error {
	if m == nil {
		return nil
	}
	return errors.Join(m.failures(&m.pulses), m.failures(&m.checks))
}

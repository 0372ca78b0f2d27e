//go:build !linux

package daemon

// RelaxTimers does nothing here.
func RelaxTimers() {}

package daemon

import (
	"os"
	"runtime/debug"
)

// gcPercent is half of Go's default. A daemon's garbage is mostly bytes, which cost little to collect.
const gcPercent = 50

// BeThrifty sets the runtime up for a program that works in a short burst each second, for ever.
func BeThrifty() {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(gcPercent)
	}
	relaxTimers()
}

//go:build !linux

package launch

// Gate has nothing to do where there are no cgroups.
func Gate() {}

// Run says that this system is not supported.
func Run(Job) int {
	say("workloads can be measured only on Linux")
	return StatusFailed
}

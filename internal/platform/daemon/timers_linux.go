package daemon

import (
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

const timerSlack = 2 * time.Millisecond

// RelaxTimers lets the kernel wake each thread up to timerSlack late. Go's
// monitor thread otherwise wakes some fifty times in each burst of work.
func RelaxTimers() {
	_, _, _ = syscall.AllThreadsSyscall(unix.SYS_PRCTL, unix.PR_SET_TIMERSLACK, uintptr(timerSlack), 0)
}

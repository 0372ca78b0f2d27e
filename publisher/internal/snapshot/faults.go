package snapshot

import (
	"errors"
	"io/fs"
	"log/slog"
	"sync"

	"golang.org/x/sys/unix"
)

// Faults counts failed reads, and logs the first for each kind of file. The
// zero value is ready.
type Faults struct {
	mu     sync.Mutex
	logged map[string]bool
	count  uint64
}

// Report notes that a kind of file could not be used at some place. A file
// that this kernel lacks, or whose workload has just gone, is no fault.
func (f *Faults) Report(file, where string, err error) {
	if err == nil || Gone(err) || errors.Is(err, unix.EOPNOTSUPP) {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.count++
	if f.logged[file] {
		return
	}
	if f.logged == nil {
		f.logged = map[string]bool{}
	}
	f.logged[file] = true
	slog.Warn("leaving out what cannot be read; more of this kind are only counted", "file", file, "in", where, "error", err)
}

// Count returns how many faults there have been.
func (f *Faults) Count() uint64 {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.count
}

// Gone reports whether an error means that a file, cgroup or process does not exist.
func Gone(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) || errors.Is(err, unix.ESRCH)
}

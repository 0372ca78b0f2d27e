// Package kernfile reads and parses the kernel's text files without allocating.
package kernfile

import (
	"bytes"
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	// MaxBytes is the size past which a file is refused.
	MaxBytes = 4 << 20

	// The kernel fills at most a page with whole records for each read, so a
	// read that left half a page unused was the last.
	lastReadBelow = 2048
)

// The ways in which a file's content can be wrong.
var (
	ErrTooLarge  = errors.New("the file is too large")
	ErrCutShort  = errors.New("the file is cut short")
	ErrMalformed = errors.New("the content is not in the kernel's format")
)

// Reader owns the buffers of one goroutine's reads. The text that it returns
// is valid until its next call. The zero value is ready.
//
// Its system calls bypass Go's scheduler: these files answer from memory, and
// waking the scheduler's monitor thread would cost more than the reads do.
type Reader struct {
	path []byte
	text []byte
	stat unix.Stat_t
}

// join builds a path for the kernel. Either part may be empty.
func (r *Reader) join(dir, name string) {
	r.path = append(r.path[:0], dir...)
	if dir != "" && name != "" {
		r.path = append(r.path, '/')
	}
	r.path = append(r.path, name...)
	if len(r.path) == 0 {
		r.path = append(r.path, '.')
	}
	r.path = append(r.path, 0)
}

// Links returns the link count of a folder, relative to the descriptor root.
func (r *Reader) Links(root int, dir string) (uint64, error) {
	r.join(dir, "")
	_, _, errno := unix.RawSyscall6(unix.SYS_NEWFSTATAT, uintptr(root), uintptr(unsafe.Pointer(&r.path[0])), uintptr(unsafe.Pointer(&r.stat)), 0, 0, 0)
	if errno != 0 {
		return 0, errno
	}
	return uint64(r.stat.Nlink), nil //nolint:unconvert // it has 32 bits on arm64
}

// Open opens dir/name for reading, relative to the descriptor root.
func (r *Reader) Open(root int, dir, name string) (int, error) {
	r.join(dir, name)
	// O_NONBLOCK keeps a pipe in a captured tree from stopping the tick.
	const flags = unix.O_RDONLY | unix.O_CLOEXEC | unix.O_NONBLOCK
	fd, _, errno := unix.RawSyscall(unix.SYS_OPENAT, uintptr(root), uintptr(unsafe.Pointer(&r.path[0])), flags)
	if errno != 0 {
		return -1, errno
	}
	return int(fd), nil
}

// Close closes a descriptor from Open.
func Close(fd int) { _, _, _ = unix.RawSyscall(unix.SYS_CLOSE, uintptr(fd), 0, 0) }

// Read returns an open file's whole lines, from its start. If the last line
// has no end, it returns the others and [ErrCutShort].
func (r *Reader) Read(fd int) ([]byte, error) { return r.ReadAtMost(fd, MaxBytes) }

// ReadAtMost is Read with a lower limit, for a file that a workload can make long.
func (r *Reader) ReadAtMost(fd, maxBytes int) ([]byte, error) {
	for size := 0; ; {
		if size > maxBytes {
			return nil, ErrTooLarge
		}
		if len(r.text)-size < 2*lastReadBelow {
			r.text = append(r.text, make([]byte, max(len(r.text), 16<<10))...)
		}
		n, _, errno := unix.RawSyscall6(unix.SYS_PREAD64, uintptr(fd),
			uintptr(unsafe.Pointer(&r.text[size])), uintptr(len(r.text)-size), uintptr(size), 0, 0)
		switch {
		case errno == unix.EINTR:
		case errno != 0:
			return nil, errno
		case n < lastReadBelow:
			return wholeLines(r.text[:size+int(n)])
		default:
			size += int(n)
		}
	}
}

// ReadFile opens, reads and closes a file.
func (r *Reader) ReadFile(root int, dir, name string) ([]byte, error) {
	fd, err := r.Open(root, dir, name)
	if err != nil {
		return nil, err
	}
	defer Close(fd)
	return r.Read(fd)
}

// ReadPath is ReadFile for a path of the caller's.
func (r *Reader) ReadPath(path string) ([]byte, error) { return r.ReadFile(unix.AT_FDCWD, path, "") }

func wholeLines(text []byte) ([]byte, error) {
	if len(text) == 0 || text[len(text)-1] == '\n' {
		return text, nil
	}
	return text[:bytes.LastIndexByte(text, '\n')+1], ErrCutShort
}

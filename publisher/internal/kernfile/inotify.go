package kernfile

import (
	"bytes"
	"encoding/binary"
	"iter"

	"golang.org/x/sys/unix"
)

// Notification is one inotify event. Its name is borrowed.
type Notification struct {
	Watch int32
	Mask  uint32
	Name  []byte
}

// Notifications yields the events in one read of an inotify descriptor.
func Notifications(read []byte) iter.Seq[Notification] {
	return func(yield func(Notification) bool) {
		for rest := read; len(rest) > 0; {
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			if !yield(Notification{int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:]), name}) {
				return
			}
			rest = rest[end:]
		}
	}
}

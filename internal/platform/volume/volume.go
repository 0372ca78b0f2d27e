// Package volume tells how much room a folder's file system has.
package volume

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// Space is in bytes.
type Space struct {
	Total int64
	// Free is what this user may still write, leaving quotas aside.
	Free int64
}

// Of returns the space of the file system that holds a folder. Some, such as ramfs, tell none.
func Of(dir string) (space Space, known bool) {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil || stat.Blocks == 0 {
		return Space{}, false
	}
	free := stat.Bavail
	if os.Geteuid() == 0 {
		free = stat.Bfree // root may use the reserved blocks too
	}
	block := uint64(stat.Bsize)
	return Space{Total: int64(stat.Blocks * block), Free: int64(free * block)}, true
}

// IsFull reports whether a write failed for lack of room, and so may succeed later.
func IsFull(err error) bool {
	return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT)
}

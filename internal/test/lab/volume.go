package lab

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/test/must"
)

// roomy is a volume's size while it is not full. A tmpfs takes only the memory that its files do.
const roomy = "size=16g"

// Volume is a file system of its own, which a test can fill.
type Volume struct {
	Dir string

	t testing.TB
}

// NewVolume mounts a tmpfs that lasts as long as the test. It skips the test outside a private host.
func NewVolume(t testing.TB) *Volume {
	t.Helper()
	NeedPrivateHost(t)
	v := &Volume{Dir: t.TempDir(), t: t}
	must.Succeed(t, unix.Mount("tmpfs", v.Dir, "tmpfs", 0, roomy))
	t.Cleanup(func() { _ = unix.Unmount(v.Dir, unix.MNT_DETACH) })
	return v
}

// Fill shrinks the volume to a little more than it holds, and writes a file until there is no room.
func (v *Volume) Fill() {
	const slack = 4 << 20
	var info unix.Statfs_t
	must.Succeed(v.t, unix.Statfs(v.Dir, &info))
	used := (info.Blocks - info.Bfree) * uint64(info.Bsize)
	v.resize(fmt.Sprint("size=", used+slack))
	err := os.WriteFile(v.ballast(), make([]byte, used+2*slack), 0o600)
	if !errors.Is(err, unix.ENOSPC) {
		v.t.Fatalf("the volume did not fill: %v", err)
	}
}

// Free undoes Fill.
func (v *Volume) Free() {
	must.Succeed(v.t, os.Remove(v.ballast()))
	v.resize(roomy)
}

func (v *Volume) ballast() string { return filepath.Join(v.Dir, "ballast") }

func (v *Volume) resize(option string) {
	must.Succeed(v.t, unix.Mount("", v.Dir, "", unix.MS_REMOUNT, option))
}

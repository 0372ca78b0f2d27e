package lab

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/test/must"
)

// Disk is a loop device. Name it in [Limits], and give its Path to [Work].
type Disk struct {
	Path         string
	Major, Minor int64
}

// NewDisk makes a block device of the given size that lasts as long as the test.
func NewDisk(t testing.TB, bytes int64) *Disk {
	t.Helper()
	NeedPrivateHost(t)
	losetup := Need(t, "losetup")

	// The image is in memory and allocated now, so that a workload is charged
	// for no second device and none of its pages.
	image, err := os.CreateTemp("/run", "disk")
	must.Succeed(t, err)
	defer os.Remove(image.Name())
	defer image.Close()
	must.Succeed(t, unix.Fallocate(int(image.Fd()), 0, 0, bytes))

	output, err := exec.CommandContext(t.Context(), losetup, "--find", "--show", image.Name()).CombinedOutput()
	if err != nil {
		Unavailable(t, "needs a loop device: "+string(output))
	}
	device, err := os.Open(strings.TrimSpace(string(output)))
	must.Succeed(t, err)
	t.Cleanup(func() { _ = device.Close() })
	// Detaching a device that is open takes effect at its last close, so it
	// goes away even if the test crashes.
	holder, err := os.Open(device.Name())
	must.Succeed(t, err)
	defer holder.Close()
	must.Succeed(t, unix.IoctlSetInt(int(holder.Fd()), unix.LOOP_CLR_FD, 0))

	var stat unix.Stat_t
	must.Succeed(t, unix.Fstat(int(device.Fd()), &stat))
	return &Disk{Path: device.Name(), Major: int64(unix.Major(stat.Rdev)), Minor: int64(unix.Minor(stat.Rdev))}
}

package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/usagebus/usagebus/internal/lab"
)

// The files of one full sample.
var (
	hybridFiles = []string{
		"cpuacct/docker/*/cpuacct.usage", "cpuacct/docker/*/cpuacct.stat", "cpu/docker/*/cpu.stat",
		"memory/docker/*/memory.usage_in_bytes", "memory/docker/*/memory.stat", "memory/docker/*/memory.oom_control",
		"blkio/docker/*/blkio.throttle.io_service_bytes_recursive", "blkio/docker/*/blkio.throttle.io_serviced_recursive",
		"pids/docker/*/pids.current",
		"unified/docker/*/cpu.pressure", "unified/docker/*/memory.pressure", "unified/docker/*/io.pressure",
	}
	v2Files = []string{
		"docker/*/cpu.stat", "docker/*/memory.current", "docker/*/memory.stat", "docker/*/memory.events",
		"docker/*/memory.swap.current", "docker/*/io.stat", "docker/*/pids.current",
		"docker/*/cpu.pressure", "docker/*/memory.pressure", "docker/*/io.pressure",
	}
)

// measureFloor returns the kernel's own price, in CPU milliseconds, for one
// full sample of every container: files held open, read and not parsed.
func measureFloor(ctx context.Context, ticks int) (float64, error) {
	patterns := hybridFiles
	if lab.V2() {
		patterns = v2Files
	}
	var descriptors []int
	defer func() {
		for _, fd := range descriptors {
			_ = unix.Close(fd)
		}
	}()
	for _, pattern := range patterns {
		paths, _ := filepath.Glob(filepath.Join(lab.Mountpoint, pattern))
		if len(paths) == 0 {
			return 0, fmt.Errorf("this kernel has no %s", pattern)
		}
		for _, path := range paths {
			fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC, 0)
			if err != nil {
				return 0, fmt.Errorf("%s: %w", path, err)
			}
			descriptors = append(descriptors, fd)
		}
	}

	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	buffer := make([]byte, 16<<10)
	var spent time.Duration
	for tick := range ticks + 1 {
		start := threadTime()
		for _, fd := range descriptors {
			if _, err := unix.Pread(fd, buffer, 0); err != nil {
				return 0, err
			}
		}
		if tick > 0 { // the first read allocates the kernel's buffers
			spent += threadTime() - start
		}
		if err := sleep(ctx, time.Second); err != nil {
			return 0, err
		}
	}
	return spent.Seconds() * 1000 / float64(ticks), nil
}

func threadTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now)
	return time.Duration(now.Nano())
}

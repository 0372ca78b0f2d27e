package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/lab"
)

const mebibyte = 1 << 20

// cost is what a daemon and its children use.
type cost struct {
	CPUMS       float64 // milliseconds per second
	ResidentMiB float64
	KernelMiB   float64 // mostly the buffers of open cgroup files
}

// daemon is a program in a cgroup of its own.
type daemon struct {
	group     *cgroup2.Manager
	memoryDir string
	log       string
	exited    chan struct{}
}

func startDaemon(name string, command ...string) (*daemon, error) {
	group := "/cost-" + name
	unified, memory := lab.Mountpoint, lab.Mountpoint
	if !lab.V2() {
		unified, memory = unified+"/unified", memory+"/memory"
	}
	d := &daemon{memoryDir: memory + group, log: "/run/" + name + ".log", exited: make(chan struct{})}
	var err error
	if d.group, err = cgroup2.NewManager(unified, group, &cgroup2.Resources{}); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(d.memoryDir, 0o755); err != nil {
		return nil, err
	}
	const enter = `exec >"$1" 2>&1; echo 0 >"$2/cgroup.procs"; echo 0 >"$3/cgroup.procs"; shift 3; exec "$@"`
	cmd := exec.Command("sh", append([]string{"-ec", enter, "sh", d.log, unified + group, d.memoryDir}, command...)...)
	// No variable of the caller's may change a setting, or name another server.
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "DO_NOT_TRACK=1", "DISABLE_TELEMETRY=1"}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = cmd.Wait() // wait reports an early end, with the log
		close(d.exited)
	}()
	return d, nil
}

func (d *daemon) stop() {
	if d.group.Kill() == nil {
		<-d.exited
	}
}

// wait lets time pass, in which the daemon must keep running.
func (d *daemon) wait(ctx context.Context, duration time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(duration):
		return nil
	case <-d.exited:
		log, _ := os.ReadFile(d.log)
		return fmt.Errorf("ended early:\n%s", log)
	}
}

// measure starts midway between two ticks, so that it covers whole ticks.
func (d *daemon) measure(ctx context.Context, duration time.Duration) (cost, error) {
	midway := time.Now().Truncate(time.Second).Add(1500 * time.Millisecond)
	if err := d.wait(ctx, time.Until(midway)); err != nil {
		return cost{}, err
	}
	start := time.Now()
	before, beforeErr := d.group.StatFiltered(cgroup2.StatCPU)
	if err := d.wait(ctx, duration); err != nil {
		return cost{}, err
	}
	after, afterErr := d.group.StatFiltered(cgroup2.StatCPU)
	elapsed := time.Since(start)
	resident, residentErr := d.residentBytes()
	kernel, kernelErr := d.kernelBytes()
	return cost{
		CPUMS:       float64(after.GetCPU().GetUsageUsec()-before.GetCPU().GetUsageUsec()) / 1000 / elapsed.Seconds(),
		ResidentMiB: resident / mebibyte,
		KernelMiB:   kernel / mebibyte,
	}, errors.Join(beforeErr, afterErr, residentErr, kernelErr)
}

func (d *daemon) residentBytes() (sum float64, err error) {
	pids, err := d.group.Procs(true)
	for _, pid := range pids {
		// A child that has just ended holds nothing.
		if process, err := procfs.NewProc(int(pid)); err == nil {
			status, _ := process.NewStatus()
			sum += float64(status.VmRSS)
		}
	}
	return sum, err
}

func (d *daemon) kernelBytes() (bytes float64, err error) {
	file, key := "memory.kmem.usage_in_bytes", ""
	if lab.V2() {
		file, key = "memory.stat", "\nkernel "
	}
	text, err := os.ReadFile(filepath.Join(d.memoryDir, file))
	if err != nil {
		return 0, err
	}
	_, value, _ := strings.Cut(string(text), key)
	if _, err := fmt.Sscan(value, &bytes); err != nil {
		return 0, fmt.Errorf("%s gives no kernel memory: %w", file, err)
	}
	return bytes, nil
}

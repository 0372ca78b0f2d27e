package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/containerd/cgroups/v3/cgroup2"
	"github.com/prometheus/procfs"

	"github.com/usagebus/usagebus/internal/test/lab"
)

const mebibyte = 1 << 20

// cost is what daemons and their children use.
type cost struct {
	cpuMS       float64 // milliseconds per second
	residentMiB float64
	kernelMiB   float64 // mostly the buffers of open cgroup files
}

func (c cost) memoryMiB() float64 { return c.residentMiB + c.kernelMiB }

func total(costs []cost) (sum cost) {
	for _, c := range costs {
		sum = cost{sum.cpuMS + c.cpuMS, sum.residentMiB + c.residentMiB, sum.kernelMiB + c.kernelMiB}
	}
	return sum
}

// measure lets the daemons settle, and returns the mean cost of each. It looks
// once a second, midway between two ticks, so that it covers whole ticks.
func (t *trial) measure(ctx context.Context, warmup, duration time.Duration, daemons ...*daemon) ([]cost, error) {
	start, seconds := time.Now().Add(warmup).Truncate(time.Second).Add(1500*time.Millisecond), int(duration.Seconds())
	costs, firstMS := make([]cost, len(daemons)), make([]float64, len(daemons))
	for second := range seconds + 1 {
		if err := t.wait(ctx, time.Until(start.Add(time.Duration(second)*time.Second))); err != nil {
			return nil, err
		}
		for i, d := range daemons {
			stat, cpuErr := d.group.StatFiltered(cgroup2.StatCPU)
			resident, residentErr := d.residentBytes()
			kernel, kernelErr := d.kernelBytes()
			if err := cmp.Or(cpuErr, residentErr, kernelErr); err != nil {
				return nil, err
			}
			usedMS := float64(stat.GetCPU().GetUsageUsec()) / 1000
			if second == 0 {
				firstMS[i] = usedMS
				continue
			}
			costs[i].cpuMS = (usedMS - firstMS[i]) / float64(seconds)
			costs[i].residentMiB += resident / mebibyte / float64(seconds)
			costs[i].kernelMiB += kernel / mebibyte / float64(seconds)
		}
	}
	return costs, nil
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

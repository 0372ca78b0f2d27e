// Package refstat reads a cgroup with containerd/cgroups: the independent
// reading that the publisher's own reader is held against.
package refstat

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/containerd/cgroups/v3"
	"github.com/containerd/cgroups/v3/cgroup1"
	stats1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/containerd/cgroups/v3/cgroup2"
	stats2 "github.com/containerd/cgroups/v3/cgroup2/stats"

	"github.com/usagebus/usagebus/schema"
)

const mountpoint = "/sys/fs/cgroup"

// Read returns the library's reading of the cgroup at path, such as
// "/docker/<id>". Nothing is taken out for workloads inside it. The library
// reads no CPU limit or weight, nor memory pressure on a hybrid host, and
// gives 0 for most files that are missing.
func Read(path string) (schema.Values, error) {
	var values schema.Values
	if err := read(filepath.Join("/", path), &values); err != nil {
		return schema.Values{}, fmt.Errorf("cannot read the cgroup %q: %w", path, err)
	}
	return values, nil
}

func read(path string, v *schema.Values) error {
	if cgroups.Mode() == cgroups.Unified {
		metrics, err := statV2(mountpoint, path)
		if err != nil {
			return err
		}
		setV2(v, metrics)
		setPressure(v, metrics)
		return nil
	}

	group, err := cgroup1.Load(cgroup1.StaticPath(path))
	if err != nil {
		return err
	}
	metrics, err := group.Stat(cgroup1.IgnoreNotExist)
	if err != nil {
		return err
	}
	setV1(v, metrics)

	unified, err := statV2(mountpoint+"/unified", path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	setPressure(v, unified)
	return err
}

func statV2(root, path string) (*stats2.Metrics, error) {
	// Stat gives zeros, and no error, for a cgroup that is gone.
	if _, err := os.Stat(root + path); err != nil {
		return nil, err
	}
	group, err := cgroup2.Load(path, cgroup2.WithMountpoint(root))
	if err != nil {
		return nil, err
	}
	return group.Stat()
}

func setV1(v *schema.Values, m *stats1.Metrics) {
	usage, throttling := m.GetCPU().GetUsage(), m.GetCPU().GetThrottling()
	set(v, schema.CPUUsageUS, usage.GetTotal()/1000)
	set(v, schema.CPUUserUS, usage.GetUser()/1000)
	set(v, schema.CPUSystemUS, usage.GetKernel()/1000)
	set(v, schema.CPUThrottledUS, throttling.GetThrottledTime()/1000)
	set(v, schema.CPUPeriods, throttling.GetPeriods())
	set(v, schema.CPUThrottledPeriods, throttling.GetThrottledPeriods())
	set(v, schema.Pids, m.GetPids().GetCurrent())

	memory := m.GetMemory()
	used := memory.GetUsage().GetUsage()
	set(v, schema.MemUsageBytes, used)
	set(v, schema.MemWorkingSetBytes, used-min(used, memory.GetTotalInactiveFile()))
	set(v, schema.MemAnonBytes, memory.GetTotalRSS())
	set(v, schema.MemFileBytes, memory.GetTotalCache())
	set(v, schema.MemSwapBytes, max(used, memory.GetSwap().GetUsage())-used)
	set(v, schema.MemPeakBytes, memory.GetUsage().GetMax())
	set(v, schema.MemAllocBytes, memory.GetUsage().GetLimit())
	set(v, schema.OOMKills, m.GetMemoryOomControl().GetOomKill())

	addBlkio(v, m.GetBlkio().GetIoServiceBytesRecursive(), schema.IOReadBytes, schema.IOWriteBytes)
	addBlkio(v, m.GetBlkio().GetIoServicedRecursive(), schema.IOReadOps, schema.IOWriteOps)
}

func addBlkio(v *schema.Values, entries []*stats1.BlkIOEntry, reads, writes schema.Field) {
	for _, entry := range entries {
		switch entry.GetOp() {
		case "Read":
			v.Add(reads, float64(entry.GetValue()))
		case "Write":
			v.Add(writes, float64(entry.GetValue()))
		}
	}
}

func setV2(v *schema.Values, m *stats2.Metrics) {
	cpu := m.GetCPU()
	set(v, schema.CPUUsageUS, cpu.GetUsageUsec())
	set(v, schema.CPUUserUS, cpu.GetUserUsec())
	set(v, schema.CPUSystemUS, cpu.GetSystemUsec())
	set(v, schema.CPUThrottledUS, cpu.GetThrottledUsec())
	set(v, schema.CPUPeriods, cpu.GetNrPeriods())
	set(v, schema.CPUThrottledPeriods, cpu.GetNrThrottled())
	set(v, schema.Pids, m.GetPids().GetCurrent())

	memory := m.GetMemory()
	used := memory.GetUsage()
	set(v, schema.MemUsageBytes, used)
	set(v, schema.MemWorkingSetBytes, used-min(used, memory.GetInactiveFile()))
	set(v, schema.MemAnonBytes, memory.GetAnon())
	set(v, schema.MemFileBytes, memory.GetFile())
	set(v, schema.MemSwapBytes, memory.GetSwapUsage())
	set(v, schema.MemPeakBytes, memory.GetMaxUsage())
	set(v, schema.MemAllocBytes, memory.GetUsageLimit())
	set(v, schema.OOMKills, m.GetMemoryEvents().GetOomKill())

	for _, device := range m.GetIo().GetUsage() {
		v.Add(schema.IOReadBytes, float64(device.GetRbytes()))
		v.Add(schema.IOWriteBytes, float64(device.GetWbytes()))
		v.Add(schema.IOReadOps, float64(device.GetRios()))
		v.Add(schema.IOWriteOps, float64(device.GetWios()))
	}
}

func setPressure(v *schema.Values, m *stats2.Metrics) {
	for field, data := range map[schema.Field]*stats2.PSIData{
		schema.CPUPressureSomeUS: m.GetCPU().GetPSI().GetSome(),
		schema.CPUPressureFullUS: m.GetCPU().GetPSI().GetFull(),
		schema.MemPressureSomeUS: m.GetMemory().GetPSI().GetSome(),
		schema.MemPressureFullUS: m.GetMemory().GetPSI().GetFull(),
		schema.IOPressureSomeUS:  m.GetIo().GetPSI().GetSome(),
		schema.IOPressureFullUS:  m.GetIo().GetPSI().GetFull(),
	} {
		if data != nil {
			set(v, field, data.GetTotal())
		}
	}
}

// set leaves out the kernel's "no limit", which is beyond what Values holds.
func set(v *schema.Values, field schema.Field, value uint64) { v.Set(field, float64(value)) }

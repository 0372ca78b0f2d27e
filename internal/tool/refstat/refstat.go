// Package refstat reads a cgroup with containerd/cgroups: the independent
// reading that the publisher's own reader is held against.
package refstat

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/cgroups/v3/cgroup1"
	stats1 "github.com/containerd/cgroups/v3/cgroup1/stats"
	"github.com/containerd/cgroups/v3/cgroup2"
	stats2 "github.com/containerd/cgroups/v3/cgroup2/stats"

	"github.com/usagebus/usagebus/schema"
)

// Read returns the library's reading of the cgroup at path, such as
// "/docker/<id>". Nothing is taken out for workloads inside it. The library
// reads no CPU limit or weight, nor memory pressure on a hybrid host, and
// gives 0 for most files that are missing.
func Read(path string) (schema.Values, error) { return Under("/").Read(path) }

// Mount is a machine's sys/fs/cgroup, live or captured.
type Mount string

// Under returns the mount of the machine whose files are under rootfs.
func Under(rootfs string) Mount { return Mount(filepath.Join(rootfs, "sys/fs/cgroup")) }

// Unified reports whether the machine has cgroup v2 alone.
func (m Mount) Unified() bool {
	return m.Has("cgroup.controllers") || !slices.ContainsFunc([]string{"unified", "memory", "cpu", "cpuacct", "pids"}, m.Has)
}

// Has reports whether there is a file or folder at path.
func (m Mount) Has(path string) bool {
	_, err := os.Stat(m.join(path))
	return err == nil
}

func (m Mount) join(parts ...string) string { return filepath.Join(string(m), filepath.Join(parts...)) }

// Read is [Read] on this mount.
func (m Mount) Read(path string) (values schema.Values, err error) {
	defer func() {
		// The library trusts the kernel's formats, and can panic on a captured file that is cut short.
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%v", cause)
		}
		if err != nil {
			values = schema.Values{}
			err = fmt.Errorf("cannot read the cgroup %q: %w", path, err)
		}
	}()
	err = m.read(filepath.Join("/", path), &values)
	return values, err
}

func (m Mount) read(path string, v *schema.Values) error {
	if m.Unified() {
		metrics, err := statV2(string(m), path)
		if err != nil {
			return err
		}
		setV2(v, metrics)
		setPressure(v, metrics)
		return nil
	}

	group, err := cgroup1.Load(cgroup1.StaticPath(path), cgroup1.WithHierarchy(m.subsystems))
	if err != nil {
		return err
	}
	metrics, err := group.Stat(cgroup1.IgnoreNotExist)
	if err != nil {
		return err
	}
	setV1(v, metrics)

	unified, err := statV2(m.join("unified"), path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	setPressure(v, unified)
	return err
}

func (m Mount) subsystems() ([]cgroup1.Subsystem, error) {
	root := string(m)
	return []cgroup1.Subsystem{
		cgroup1.NewCpuacct(root), cgroup1.NewCpu(root), cgroup1.NewPids(root), cgroup1.NewBlkio(root),
		cgroup1.NewMemory(root, cgroup1.OptionalSwap()),
	}, nil
}

// Tmpfs returns the bytes of a cgroup's page cache that are tmpfs or shared
// memory. The library leaves this out on v1.
func (m Mount) Tmpfs(path string) (bytes float64, known bool) {
	file, key := m.join("memory", path, "memory.stat"), "total_shmem "
	if m.Unified() {
		file, key = m.join(path, "memory.stat"), "shmem "
	}
	text, _ := os.ReadFile(file)
	for line := range strings.Lines(string(text)) {
		if value, found := strings.CutPrefix(line, key); found {
			count, err := strconv.ParseUint(strings.TrimSpace(value), 10, 64)
			return float64(count), err == nil
		}
	}
	return 0, false
}

// Processes lists the processes in a cgroup and below it, in any hierarchy that a runtime is sure to use.
func (m Mount) Processes(path string) (pids []int) {
	hierarchies := []string{"memory", "cpuacct", "unified"}
	if m.Unified() {
		hierarchies = []string{""}
	}
	for _, hierarchy := range hierarchies {
		_ = filepath.WalkDir(m.join(hierarchy, path), func(file string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "cgroup.procs" {
				text, _ := os.ReadFile(file)
				for word := range strings.FieldsSeq(string(text)) {
					if pid, _ := strconv.Atoi(word); pid > 0 {
						pids = append(pids, pid)
					}
				}
			}
			return nil
		})
	}
	slices.Sort(pids)
	return slices.Compact(pids)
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

// Text returns the content of one of a v2 cgroup's files.
func (m Mount) Text(path, file string) (string, error) {
	text, err := os.ReadFile(m.join(path, file))
	return string(text), err
}

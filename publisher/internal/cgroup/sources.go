package cgroup

import "github.com/usagebus/usagebus/schema"

// source is one kind of file.
type source struct {
	controller controller
	version    uint8
	name       string
	when       reason
	parser
	// only, if set, says whether the file adds anything to what is known of a cgroup.
	only func(*reader) bool
	// older is the file's name on kernels that lack this one.
	older string
}

const (
	nanoseconds = 1e-3 // in microseconds
	jiffies     = 1e4
)

// sources are read in this order, in which the ones that decide about others come first.
var sources = []source{
	{controller: cpuacct, version: 1, name: "cpuacct.usage", when: always, parser: single(wire(schema.CPUUsageUS), nanoseconds), only: hasCPUAcct},
	{controller: core, version: 2, name: "cpu.stat", when: always, only: lacksCPUAcct, parser: keyed(
		key{"usage_usec", wire(schema.CPUUsageUS), 1},
		key{"user_usec", wire(schema.CPUUserUS), 1},
		key{"system_usec", wire(schema.CPUSystemUS), 1},
		key{"nr_periods", wire(schema.CPUPeriods), 1},
		key{"nr_throttled", wire(schema.CPUThrottledPeriods), 1},
		key{"throttled_usec", wire(schema.CPUThrottledUS), 1},
	)},

	{controller: memory, version: 2, name: "memory.max", when: limits, parser: single(wire(schema.MemAllocBytes), 1)},
	{controller: memory, version: 1, name: "memory.usage_in_bytes", when: memoryInUse, parser: single(wire(schema.MemUsageBytes), 1)},
	{controller: memory, version: 2, name: "memory.current", when: memoryInUse, parser: single(wire(schema.MemUsageBytes), 1)},

	{controller: memory, version: 1, name: "memory.stat", when: memoryMoved, parser: keyed(
		key{"total_rss", wire(schema.MemAnonBytes), 1},
		key{"total_cache", wire(schema.MemFileBytes), 1},
		key{"total_swap", wire(schema.MemSwapBytes), 1},
		key{"total_inactive_file", inactiveFile, 1},
		key{"hierarchical_memory_limit", inheritedLimit, 1},
	)},
	{controller: memory, version: 1, name: "memory.limit_in_bytes", when: limits, parser: single(wire(schema.MemAllocBytes), 1), only: mayHaveLimit},
	{controller: memory, version: 2, name: "memory.stat", when: memoryMoved, parser: keyed(
		key{"anon", wire(schema.MemAnonBytes), 1},
		key{"file", wire(schema.MemFileBytes), 1},
		key{"inactive_file", inactiveFile, 1},
		key{"slab_reclaimable", reclaimableSlab, 1},
	)},
	{controller: memory, version: 1, name: "memory.memsw.usage_in_bytes", when: swapMoved, parser: single(memoryAndSwap, 1), only: maySwap},
	{controller: memory, version: 2, name: "memory.swap.current", when: swapMoved, parser: single(wire(schema.MemSwapBytes), 1)},
	{controller: memory, version: 1, name: "memory.max_usage_in_bytes", when: memoryPeak, parser: single(wire(schema.MemPeakBytes), 1)},
	{controller: memory, version: 2, name: "memory.peak", when: memoryPeak, parser: single(wire(schema.MemPeakBytes), 1)},
	{controller: memory, version: 1, name: "memory.oom_control", when: oomKills, parser: keyed(key{"oom_kill", wire(schema.OOMKills), 1}).overSubtree()},
	{controller: memory, version: 2, name: "memory.events", when: oomKills, parser: keyed(key{"oom_kill", wire(schema.OOMKills), 1})},

	{controller: cpuacct, version: 1, name: "cpuacct.stat", when: cpuSplit, only: hasCPUAcct, parser: keyed(
		key{"user", wire(schema.CPUUserUS), jiffies},
		key{"system", wire(schema.CPUSystemUS), jiffies},
	)},
	{controller: cpu, version: 1, name: "cpu.stat", when: throttling, parser: keyed(
		key{"nr_periods", wire(schema.CPUPeriods), 1},
		key{"nr_throttled", wire(schema.CPUThrottledPeriods), 1},
		key{"throttled_time", wire(schema.CPUThrottledUS), nanoseconds},
	)},
	{controller: cpu, version: 1, name: "cpu.cfs_quota_us", when: limits, parser: single(quota, 1)},
	{controller: cpu, version: 1, name: "cpu.cfs_period_us", when: limits, parser: single(period, 1), only: hasQuota},
	{controller: cpu, version: 2, name: "cpu.max", when: limits, parser: columns(quota, period)},
	{controller: cpu, version: 1, name: "cpu.shares", when: weight, parser: single(wire(schema.CPUWeight), 1)},
	{controller: cpu, version: 2, name: "cpu.weight", when: weight, parser: single(wire(schema.CPUWeight), 1)},
	{controller: cpuset, version: 1, name: "cpuset.effective_cpus", older: "cpuset.cpus", when: limits | inherited, parser: cpuList(allowedCPUs)},
	{controller: cpuset, version: 2, name: "cpuset.cpus.effective", when: limits | inherited, parser: cpuList(allowedCPUs)},
	{controller: core, version: 2, name: "cgroup.subtree_control", when: limits | inherited, parser: checksum(delegated), only: isParent},

	{controller: pids, version: 1, name: "pids.current", when: ran, parser: single(wire(schema.Pids), 1)},
	{controller: pids, version: 2, name: "pids.current", when: ran, parser: single(wire(schema.Pids), 1)},

	{controller: blkio, version: 1, name: "blkio.throttle.io_service_bytes_recursive", older: "blkio.throttle.io_service_bytes", when: diskIO, parser: perDevice(
		key{"Read", wire(schema.IOReadBytes), 1},
		key{"Write", wire(schema.IOWriteBytes), 1},
	)},
	{controller: blkio, version: 1, name: "blkio.throttle.io_serviced_recursive", older: "blkio.throttle.io_serviced", when: diskIO, parser: perDevice(
		key{"Read", wire(schema.IOReadOps), 1},
		key{"Write", wire(schema.IOWriteOps), 1},
	)},
	// Only v2 charges writeback, which needs no task to run.
	{controller: blkio, version: 2, name: "io.stat", when: diskIO | stale, parser: perDevice(
		key{"rbytes", wire(schema.IOReadBytes), 1},
		key{"wbytes", wire(schema.IOWriteBytes), 1},
		key{"rios", wire(schema.IOReadOps), 1},
		key{"wios", wire(schema.IOWriteOps), 1},
	)},

	{controller: core, version: 2, name: "cpu.pressure", when: cpuPressure, parser: pressure(schema.CPUPressureSomeUS, schema.CPUPressureFullUS)},
	{controller: core, version: 2, name: "memory.pressure", when: memoryPressure, parser: pressure(schema.MemPressureSomeUS, schema.MemPressureFullUS)},
	{controller: core, version: 2, name: "io.pressure", when: ioPressure, parser: pressure(schema.IOPressureSomeUS, schema.IOPressureFullUS)},
}

// On a hybrid host systemd puts a unit in cpuacct only if told to account for it.
func hasCPUAcct(r *reader) bool   { return r.hasCPUAcct }
func lacksCPUAcct(r *reader) bool { return !r.hasCPUAcct }

func isParent(r *reader) bool { return len(r.group.children) > 0 }

func hasQuota(r *reader) bool { return r.has(quota) }

// mayHaveLimit is false where a running kernel's memory.stat has just said that there is none, here or above.
func mayHaveLimit(r *reader) bool {
	return !r.live || !r.has(inactiveFile) || r.has(inheritedLimit)
}

// maySwap is false where memory.stat has just said that there is no swap.
func maySwap(r *reader) bool {
	swap, known := r.values.Get(schema.MemSwapBytes)
	return !known || swap > 0 || r.reads == 0
}

package schema

// attributes are the fields that say what a message is about.
var attributes = []*Definition{
	text("type", inPublished|InShare, func(m *Message) *string { return (*string)(&m.Type) }, "`node`, `container`, `event` or `share`"),
	text("node", inPublished, func(m *Message) *string { return &m.Node }, "The publisher's node name"),
	integer("time_us", "µs", inPublished|InShare, func(m *Message) *int64 { return &m.TimeUS }, "Wall clock since 1970, one value for the whole tick"),
	integer("uptime_us", "µs", inPublished, func(m *Message) *int64 { return &m.UptimeUS }, "`CLOCK_BOOTTIME`, one value for the whole tick; use it for rates and durations"),
	text("run", inPublished, func(m *Message) *string { return &m.Run }, "A random string, new at each start of the publisher"),
	integer("seq", "", inPublished, func(m *Message) *int64 { return &m.Seq }, "1, 2, 3… over all of the run's messages"),

	integer("interval_us", "µs", InNode, func(m *Message) *int64 { return &m.IntervalUS }, "Time between this node's ticks"),
	integer("messages", "", InNode, func(m *Message) *int64 { return &m.Messages }, "Messages in this tick, the heartbeat included"),
	text("boot_id", InNode, func(m *Message) *string { return &m.BootID }, "The kernel's random id for this boot"),
	boolean("stopping", InNode, func(m *Message) *bool { return &m.Stopping }, "True in the last tick of a publisher that stops cleanly"),
	boolean("missed_workload", InNode, func(m *Message) *bool { return &m.MissedWorkload }, "True if, since the last tick, a workload's cgroup came and went before it could be read"),
	text("former_node", InNode, func(m *Message) *string { return &m.FormerNode }, "The name under which this publisher's folder sent ticks before, if the node was renamed"),
	integer("thinned_messages", "", InNode, func(m *Message) *int64 { return &m.ThinnedMessages }, "Messages just before this tick that a full outbox merged away. They leave a jump in `seq`, and cost no usage"),

	text("event", InEvent, func(m *Message) *string { return (*string)(&m.Event) }, "`start`, `exit` or `oom`"),
	integer("event_uptime_us", "µs", InEvent, func(m *Message) *int64 { return &m.EventUptimeUS }, "When the event was noticed"),
	boolean("final", InEvent, func(m *Message) *bool { return &m.Final }, "In an `exit`: false if the counters are only the last reading before the workload vanished"),

	text("basis", InShare, func(m *Message) *string { return &m.Basis }, "`usage` or `allocation`"),

	text("id", inWorkload, func(m *Message) *string { return &m.ID }, "Unique on its node: the first 12 digits of a 64-digit id, otherwise the name, `-` and 8 hex digits of the path's hash"),
	text("name", inWorkload|InShare, func(m *Message) *string { return &m.Name }, "The workload's name; in a share, the tenant's display name"),
	text("tenant", inWorkload|InShare, func(m *Message) *string { return &m.Tenant }, "Who the usage belongs to"),
	text("runtime", inWorkload, func(m *Message) *string { return &m.Runtime }, "What started the workload, such as `docker` or `systemd`"),
	text("group", inWorkload, func(m *Message) *string { return &m.Group }, "The pod, application or job"),
	text("cgroup", inWorkload, func(m *Message) *string { return &m.Cgroup }, "The cgroup's path within its hierarchy"),
	text("image", inWorkload, func(m *Message) *string { return &m.Image }, "The container's image, where files give it"),
	register(Definition{Name: "labels", Kind: TextMap, In: inWorkload, Help: "The labels that the publisher's `--label` names"}),
	integer("incarnation", "", inWorkload, func(m *Message) *int64 { return &m.Incarnation }, "Changes when the counters restart; it has no order"),
	integer("start_uptime_us", "µs", inWorkload, func(m *Message) *int64 { return &m.StartUptimeUS }, "When the cgroup appeared or, if it was found later, when its oldest process started"),
	text("source", inWorkload, func(m *Message) *string { return &m.Source }, "`cgroup1`, `cgroup2` or `procfs`"),
	text("named_by", inWorkload, func(m *Message) *string { return &m.NamedBy }, "The unprivileged user who chose the workload's name, group, runtime and labels, if one did"),
	text("outer_name", inWorkload, func(m *Message) *string { return &m.OuterName }, "With `named_by`: the name of the slice, unit, container or job that it was taken out of, whose `tenant` it has"),
	text("outer_runtime", inWorkload, func(m *Message) *string { return &m.OuterRuntime }, "With `named_by`: that workload's runtime. Unless it is `user`, `labels` are that workload's too"),
	text("outer_group", inWorkload, func(m *Message) *string { return &m.OuterGroup }, "With `named_by`: that workload's group"),
}

// The measures. A new metric is one row here and one in its parser. After the
// help come its names on /metrics, if it has any: see [Definition].
var (
	Containers       = measure("containers", Gauge, "", InNode, "Container samples in this tick", "usagebus_node_containers")
	CPUCount         = measure("cpu_count", Gauge, "", InNode, "Logical CPUs that are online", "machine_cpu_cores")
	CPUPhysicalCores = measure("cpu_physical_cores", Gauge, "", InNode, "Distinct (package, core) pairs", "machine_cpu_physical_cores")
	CPUHz            = measure("cpu_hz", Gauge, "Hz", InNode, "Clock speed")

	CPUUsageUS          = measure("cpu_usage_us", Counter, "µs", inPublished, "CPU time used; for a node, busy time of all CPUs since boot", `container_cpu_usage_seconds_total{cpu="total"}`, "usagebus_node_cpu_usage_seconds_total")
	CPUUserUS           = measure("cpu_user_us", Counter, "µs", inWorkload, "CPU time in user mode", "container_cpu_user_seconds_total")
	CPUSystemUS         = measure("cpu_system_us", Counter, "µs", inWorkload, "CPU time in the kernel", "container_cpu_system_seconds_total")
	CPUIOWaitUS         = measure("cpu_iowait_us", Counter, "µs", InNode, "Idle time with I/O outstanding", "usagebus_node_cpu_iowait_seconds_total")
	CPUStealUS          = measure("cpu_steal_us", Counter, "µs", InNode, "Time that the hypervisor gave to others", "usagebus_node_cpu_steal_seconds_total")
	CPUCores            = measure("cpu_cores", Real, "cores", inPublished|InShare, "Cores in use since the last tick, absent in a run's first; in a share, the tenant's cores on its basis", "usagebus_tenant_cpu_cores")
	CPUPercent          = measure("cpu_percent", Real, "%", inPublished, "`cpu_cores` in percent of one core")
	CPUNodePercent      = measure("cpu_node_percent", Real, "%", inPublished, "`cpu_cores` in percent of the node's `cpu_count`")
	CPUMilliVcores      = measure("cpu_milli_vcores", Gauge, "", inPublished, "YARN's measure, if the publisher has `--vcores`: the part of the node in use, times its vcores, times 1000")
	CPUThrottledUS      = measure("cpu_throttled_us", Counter, "µs", inWorkload, "Time held back by the CPU quota", "container_cpu_cfs_throttled_seconds_total")
	CPUPeriods          = measure("cpu_periods", Counter, "", inWorkload, "Quota periods in which the workload ran", "container_cpu_cfs_periods_total")
	CPUThrottledPeriods = measure("cpu_throttled_periods", Counter, "", inWorkload, "Quota periods in which it was held back", "container_cpu_cfs_throttled_periods_total")
	CPULimitCores       = measure("cpu_limit_cores", Real, "cores", inWorkload, "The tightest CPU limit in force, ancestors and cpusets included", "usagebus_container_cpu_limit_cores")
	CPUAllocCores       = measure("cpu_alloc_cores", Real, "cores", inWorkload, "The CPU limit set on the workload itself; can be summed. It is 0 in a user's workload that its outer's allocation covers")
	CPUWeight           = measure("cpu_weight", Gauge, "", inWorkload, "The kernel's raw weight: `cpu.weight` on cgroup v2, `cpu.shares` on v1")
	Pids                = measure("pids", Gauge, "", inWorkload, "Tasks, threads included", "container_threads")
	Load1               = measure("load1", Real, "", InNode, "Load average over one minute", "node_load1")

	MemTotalBytes      = measure("mem_total_bytes", Gauge, "bytes", InNode, "Usable memory", "node_memory_MemTotal_bytes", "machine_memory_bytes")
	MemAvailableBytes  = measure("mem_available_bytes", Gauge, "bytes", InNode, "Memory to be had without swapping, ZFS's cache above its minimum included", "node_memory_MemAvailable_bytes")
	SwapTotalBytes     = measure("swap_total_bytes", Gauge, "bytes", InNode, "Swap space", "node_memory_SwapTotal_bytes", "machine_swap_bytes")
	SwapFreeBytes      = measure("swap_free_bytes", Gauge, "bytes", InNode, "Unused swap space", "node_memory_SwapFree_bytes")
	MemUsageBytes      = measure("mem_usage_bytes", Gauge, "bytes", inWorkload, "All memory charged, page cache included; from procfs, resident memory", "container_memory_usage_bytes")
	MemWorkingSetBytes = measure("mem_working_set_bytes", Gauge, "bytes", inWorkload, "Usage less inactive file pages, as `kubectl top` has it", "container_memory_working_set_bytes")
	MemAnonBytes       = measure("mem_anon_bytes", Gauge, "bytes", inWorkload, "Anonymous memory", "container_memory_rss")
	MemFileBytes       = measure("mem_file_bytes", Gauge, "bytes", inWorkload, "Page cache, tmpfs included", "container_memory_cache")
	MemSwapBytes       = measure("mem_swap_bytes", Gauge, "bytes", inWorkload, "Swap alone", "container_memory_swap")
	MemPeakBytes       = measure("mem_peak_bytes", Gauge, "bytes", inWorkload, "The highest usage so far", "container_memory_max_usage_bytes")
	MemLimitBytes      = measure("mem_limit_bytes", Gauge, "bytes", inWorkload, "The tightest memory limit in force, ancestors included", "usagebus_container_memory_limit_bytes")
	MemLimitRatio      = measure("mem_limit_ratio", Real, "", inWorkload, "How near an OOM kill is: the highest ratio of working set, less reclaimable slab, to limit, over the workload and its ancestors", "usagebus_container_memory_limit_ratio")
	MemAllocBytes      = measure("mem_alloc_bytes", Gauge, "bytes", inWorkload, "The memory limit set on the workload itself; can be summed. It is 0 in a user's workload that its outer's allocation covers", "container_spec_memory_limit_bytes")
	MemVirtualBytes    = measure("mem_virtual_bytes", Gauge, "bytes", inWorkload, "From procfs: virtual memory")
	MemAgedBytes       = measure("mem_aged_bytes", Gauge, "bytes", inWorkload, "From procfs: resident memory of the processes seen in at least two ticks")
	OOMKills           = measure("oom_kills", Counter, "", inPublished, "Processes killed for lack of memory", "container_oom_events_total", "node_vmstat_oom_kill")

	IOReadBytes  = measure("io_read_bytes", Counter, "bytes", inPublished, "Read from block devices; stacked devices count once", "container_fs_reads_bytes_total", "node_disk_read_bytes_total")
	IOWriteBytes = measure("io_write_bytes", Counter, "bytes", inPublished, "Written to block devices", "container_fs_writes_bytes_total", "node_disk_written_bytes_total")
	IOReadOps    = measure("io_read_ops", Counter, "", inPublished, "Read requests to block devices", "container_fs_reads_total", "node_disk_reads_completed_total")
	IOWriteOps   = measure("io_write_ops", Counter, "", inPublished, "Write requests to block devices", "container_fs_writes_total", "node_disk_writes_completed_total")

	NetRxBytes   = measure("net_rx_bytes", Counter, "bytes", inPublished, "Received; a network namespace counts once, on its oldest container", "container_network_receive_bytes_total", "node_network_receive_bytes_total")
	NetRxPackets = measure("net_rx_packets", Counter, "", inPublished, "Packets received", "container_network_receive_packets_total", "node_network_receive_packets_total")
	NetRxDrops   = measure("net_rx_drops", Counter, "", inPublished, "Packets dropped on receipt", "container_network_receive_packets_dropped_total", "node_network_receive_drop_total")
	NetTxBytes   = measure("net_tx_bytes", Counter, "bytes", inPublished, "Sent", "container_network_transmit_bytes_total", "node_network_transmit_bytes_total")
	NetTxPackets = measure("net_tx_packets", Counter, "", inPublished, "Packets sent", "container_network_transmit_packets_total", "node_network_transmit_packets_total")
	NetTxDrops   = measure("net_tx_drops", Counter, "", inPublished, "Packets dropped on sending", "container_network_transmit_packets_dropped_total", "node_network_transmit_drop_total")

	CPUPressureSomeUS = measure("cpu_pressure_some_us", Counter, "µs", inPublished, "Time in which some task waited for a CPU", "container_pressure_cpu_waiting_seconds_total", "node_pressure_cpu_waiting_seconds_total")
	CPUPressureFullUS = measure("cpu_pressure_full_us", Counter, "µs", inPublished, "Time in which all tasks waited for a CPU", "container_pressure_cpu_stalled_seconds_total")
	MemPressureSomeUS = measure("mem_pressure_some_us", Counter, "µs", inPublished, "Time in which some task waited for memory", "container_pressure_memory_waiting_seconds_total", "node_pressure_memory_waiting_seconds_total")
	MemPressureFullUS = measure("mem_pressure_full_us", Counter, "µs", inPublished, "Time in which all tasks waited for memory", "container_pressure_memory_stalled_seconds_total", "node_pressure_memory_stalled_seconds_total")
	IOPressureSomeUS  = measure("io_pressure_some_us", Counter, "µs", inPublished, "Time in which some task waited for I/O", "container_pressure_io_waiting_seconds_total", "node_pressure_io_waiting_seconds_total")
	IOPressureFullUS  = measure("io_pressure_full_us", Counter, "µs", inPublished, "Time in which all tasks waited for I/O", "container_pressure_io_stalled_seconds_total", "node_pressure_io_stalled_seconds_total")

	Weight   = measure("weight", Real, "", InShare, "The tenant's weight", "usagebus_tenant_weight")
	MemBytes = measure("mem_bytes", Gauge, "bytes", InShare, "The tenant's memory on its basis", "usagebus_tenant_memory_bytes")
	CPUShare = measure("cpu_share", Real, "", InShare, "`cpu_cores` over the live nodes' `cpu_count`", "usagebus_tenant_cpu_share")
	MemShare = measure("mem_share", Real, "", InShare, "`mem_bytes` over the live nodes' `mem_total_bytes`", "usagebus_tenant_memory_share")
	MaxShare = measure("max_share", Real, "", InShare, "The dominant share: the larger of the two", "usagebus_tenant_dominant_share")
)

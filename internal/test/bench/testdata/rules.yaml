# The same twelve as in prometheus-rules.yaml.
rules:
  - {alert: MemoryNearLimit, scope: container, for: 30s, when: 'mem_limit_ratio > 0.9'}
  - {alert: MemoryLarge, scope: container, for: 30s, when: 'mem_working_set_bytes > 2GiB'}
  - {alert: Swapping, scope: container, for: 30s, when: 'mem_swap_bytes > 100MiB'}
  - {alert: ManyTasks, scope: container, for: 30s, when: 'pids > 4000'}
  - {alert: BusyCPU, scope: container, for: 30s, when: 'avg(cpu_cores, "1m") > 4'}
  - {alert: Throttled, scope: container, for: 30s, when: 'increase(cpu_throttled_periods, "1m") > 0.5 * increase(cpu_periods, "1m")'}
  - {alert: MemoryPressure, scope: container, for: 30s, when: 'rate(mem_pressure_full_us, "1m") / 1e6 > 0.1'}
  - {alert: OOMKill, scope: event, when: 'event == "oom"'}
  - {alert: NodeLowMemory, scope: node, for: 30s, when: 'mem_available_bytes / mem_total_bytes < 0.05'}
  - {alert: NodeIOPressure, scope: node, for: 30s, when: 'rate(io_pressure_full_us, "1m") / 1e6 > 0.3'}
  - {alert: NodeSilent, scope: node, for: 30s, when: 'silent'}
  - {alert: TenantLarge, scope: tenant, for: 30s, when: 'max_share > 0.9'}

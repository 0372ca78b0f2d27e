# The same twelve as in rules.yaml.
groups:
  - name: usage
    rules:
      - {alert: MemoryNearLimit, for: 30s, expr: 'usagebus_container_memory_limit_ratio > 0.9'}
      - {alert: MemoryLarge, for: 30s, expr: 'container_memory_working_set_bytes > 2 * 1024^3'}
      - {alert: Swapping, for: 30s, expr: 'container_memory_swap > 100 * 1024^2'}
      - {alert: ManyTasks, for: 30s, expr: 'container_threads > 4000'}
      - {alert: BusyCPU, for: 30s, expr: 'rate(container_cpu_usage_seconds_total[1m]) > 4'}
      - {alert: Throttled, for: 30s, expr: 'increase(container_cpu_cfs_throttled_periods_total[1m]) > 0.5 * increase(container_cpu_cfs_periods_total[1m])'}
      - {alert: MemoryPressure, for: 30s, expr: 'rate(container_pressure_memory_stalled_seconds_total[1m]) > 0.1'}
      - {alert: OOMKill, expr: 'increase(container_oom_events_total[1m]) > 0'}
      - {alert: NodeLowMemory, for: 30s, expr: 'node_memory_MemAvailable_bytes / node_memory_MemTotal_bytes < 0.05'}
      - {alert: NodeIOPressure, for: 30s, expr: 'rate(node_pressure_io_stalled_seconds_total[1m]) > 0.3'}
      - {alert: NodeSilent, for: 30s, expr: 'absent_over_time(node_load1[10s])'}
      - {alert: TenantLarge, for: 30s, expr: 'usagebus_tenant_dominant_share > 0.9'}

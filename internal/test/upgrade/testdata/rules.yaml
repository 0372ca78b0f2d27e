# In the story, each of these rules fires once and resolves once.
rules:
  # These fire before the upgrade, and resolve after it.
  - {alert: Firing, when: 'name == "db" and mem_usage_bytes > 1GiB'}
  - {alert: TenantFiring, scope: tenant, when: 'tenant == "store" and mem_bytes > 1GiB'}
  - {alert: NodeFiring, scope: node, when: 'containers >= 5'}

  # This resolves while the webhook and Alertmanager are away, so its end waits in their queues.
  - {alert: Queued, when: 'name == "db" and pids == 3'}

  # This begins to wait when Firing fires, and is still waiting at the upgrade.
  - {alert: Pending, when: 'name == "db" and mem_usage_bytes > 1GiB', for: 15s}

  # The cache has 7 tasks only after the upgrade, and the rest holds only if a window remembers the time before it.
  - {alert: Avg, when: 'pids == 7 and avg(mem_usage_bytes, "1h") > 11MiB'}
  - {alert: Min, when: 'pids == 7 and min(mem_usage_bytes, "1h") == 1MiB'}
  - {alert: Max, when: 'pids == 7 and max(mem_usage_bytes, "1h") == 900MiB'}
  - {alert: Stddev, when: 'pids == 7 and stddev(mem_usage_bytes, "1h") > 1MiB'}
  - {alert: Quantile, when: 'pids == 7 and quantile(mem_usage_bytes, 0.999, "1h") > 800MiB'}
  - {alert: Increase, when: 'pids == 7 and increase(cpu_usage_us, "1h") == 700000'}
  - {alert: Rate, when: 'pids == 7 and rate(cpu_usage_us, "1h") > 0'}
  # One job ends before the upgrade, and another after it.
  - {alert: Count, scope: event, when: 'name == "job" and count(event == "exit", "1h") == 2', keep_firing_for: 1s}

  # This comes last, so an output that has it has had all the others.
  - {alert: Last, when: 'name == "last"'}

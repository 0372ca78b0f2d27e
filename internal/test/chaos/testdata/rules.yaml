rules:
  - alert: Busy
    scope: container
    when: avg(cpu_cores, "1s") > 0.5
    clear: avg(cpu_cores, "1s") < 0.4
    for: 400ms

  # Changes each second whatever happens, so the output shows how far the consumer is.
  - alert: OddSecond
    scope: container
    when: age_seconds % 2 >= 1

  - alert: Exited
    scope: event
    when: event == "exit"
    keep_firing_for: 1h

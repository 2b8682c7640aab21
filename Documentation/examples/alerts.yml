# SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#
# Prometheus rules for "bpfprof serve group owner". They expect its targets in a job called bpfprof.
groups:
  - name: bpfprof
    rules:
      # Seconds for one run, without the probes' cost. Absent while a program is idle.
      - record: bpfprof:run_time_seconds:mean5m
        expr: |
          clamp_min(rate(bpfprof_time_seconds_total[5m]) - rate(bpfprof_time_overhead_seconds_total[5m]), 0)
            / (rate(bpfprof_time_measured_runs_total[5m]) > 0)

      # CPUs kept busy. The mean is taken over the measured runs and applied to all of them.
      - record: bpfprof:cpus:rate5m
        expr: bpfprof:run_time_seconds:mean5m * rate(bpfprof_runs_total[5m])

      # The same with what it costs to reach the program, where that is known.
      - record: bpfprof:cpus_with_hooks:rate5m
        expr: bpfprof:cpus:rate5m + rate(bpfprof_hook_seconds_total[5m]) or bpfprof:cpus:rate5m

      - record: owner:bpfprof_cpus_with_hooks:rate5m
        expr: sum by (job, instance, owner) (bpfprof:cpus_with_hooks:rate5m{kind="prog"})

      - alert: BpfAgentBurnsCpu
        expr: owner:bpfprof_cpus_with_hooks:rate5m > 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: 'The programs of {{ $labels.owner }} take {{ $value | humanizePercentage }} of a CPU on {{ $labels.instance }}'

      - alert: BpfProgramBurnsCpu
        expr: bpfprof:cpus_with_hooks:rate5m{kind="prog"} > 0.5
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.name }} takes {{ $value | humanizePercentage }} of a CPU on {{ $labels.instance }}'

      - alert: BpfProgramGotSlower
        expr: |
          bpfprof:run_time_seconds:mean5m{kind="prog"}
            / (bpfprof:run_time_seconds:mean5m{kind="prog"} offset 1d > 0) > 1.5
          and bpfprof:cpus:rate5m > 0.01
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: 'A run of {{ $labels.name }} on {{ $labels.instance }} takes {{ $value | printf "%.1f" }} times as long as a day ago'
          description: The tag in bpfprof_target_info shows whether its code has changed.

      - alert: BpfprofLosesRuns
        expr: |
          sum without (reason) (rate(bpfprof_lost_runs_total[5m]))
            / ignoring (metric) group_left rate(bpfprof_runs_total[5m]) > 0.05
        for: 15m
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.metric }} is not measured for {{ $value | humanizePercentage }} of the runs of {{ $labels.name }} on {{ $labels.instance }}'

      - alert: BpfprofIsFull
        expr: bpfprof_skipped_programs > 0 or rate(bpfprof_runs_total{name="(other)"}[5m]) > 0
        for: 15m
        labels:
          severity: info
        annotations:
          summary: '{{ $labels.instance }} has more programs than bpfprof shows by name; narrow its selectors'

      - alert: BpfprofIsDown
        expr: up{job="bpfprof"} == 0 or rate(bpfprof_update_failures_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'bpfprof on {{ $labels.instance }} is not measuring; see its /healthz and its log'

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A row for each of enum dimension: its id, its keyword, its line of help, and the other members of
 * struct dimension_spec. Define DIMENSION() before including this.
 */
DIMENSION(BY_CPU, "per_cpu", "split by CPU", .key = "cpu", .heading = "by CPU", .needs_runs = true)
DIMENSION(BY_RET, "by_ret", "split by return value", .key = "ret", .name_label = "verdict",
	  .heading = "by return value", .needs_runs = true, .return_values = true)
DIMENSION(BY_PROCESS, "by_process", "split by process", .key = "pid", .name_label = "comm",
	  .heading = "by process", .ranked = true)
DIMENSION(BY_THREAD, "by_thread", "split by thread", .key = "tid", .name_label = "comm",
	  .heading = "by thread", .ranked = true)
DIMENSION(BY_CGROUP, "by_cgroup", "split by cgroup", .key = "id", .name_label = "cgroup",
	  .heading = "by cgroup", .ranked = true)
DIMENSION(BY_DEV, "by_dev", "split an XDP or tc program by interface", .key = "ifindex",
	  .name_label = "dev", .heading = "by interface", .needs_runs = true, .ranked = true)
DIMENSION(BY_CALLER, "by_caller", "split by the place that calls it", .key = "source",
	  .name_label = "caller", .heading = "by caller", .needs_runs = true, .ranked = true,
	  .known_by_name = true)
DIMENSION(BY_ARG, "by_arg", "split by the value of an argument", .key = "arg",
	  .name_label = "value", .heading = "by argument", .needs_runs = true, .ranked = true,
	  .known_by_name = true)

#undef DIMENSION

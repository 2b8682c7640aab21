/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Every breakdown. Define DIMENSION() before including this. A row has:
 *
 * - its id, its keyword and its line of help;
 * - the targets that have it, from which follow the commands that take it;
 * - its key function in the probes (bpf/common/keys.h), and its struct key_namer;
 * - in brackets the members of struct dimension_rule, and then those of struct dimension_spec.
 */
DIMENSION(BY_CPU, "per_cpu", "split by CPU", OF_ANY, cpu_key, no_namer, (.no_other = true),
	  .key = "cpu", .heading = "by CPU", .needs_runs = true)
DIMENSION(BY_RET, "by_ret", "split by return value", OF_ANY, ret_key, no_namer,
	  (.keys = 64, .at_exit = true, .no_other = true), .key = "ret", .name_label = "verdict",
	  .heading = "by return value", .needs_runs = true, .return_values = true)
DIMENSION(BY_PROCESS, "by_process", "split by process", OF_ANY, process_key, no_namer,
	  (.keys = 512, .of_task = true), .key = "pid", .name_label = "comm",
	  .heading = "by process", .ranked = true)
DIMENSION(BY_THREAD, "by_thread", "split by thread", OF_ANY, thread_key, no_namer,
	  (.keys = 512, .of_task = true), .key = "tid", .name_label = "comm",
	  .heading = "by thread", .ranked = true)
DIMENSION(BY_CGROUP, "by_cgroup", "split by cgroup", OF_ANY, cgroup_key, no_namer,
	  (.keys = 512, .of_task = true), .key = "id", .name_label = "cgroup",
	  .heading = "by cgroup", .ranked = true)
DIMENSION(BY_DEV, "by_dev", "split an XDP or tc program by interface", OF_PROGRAMS, device_key,
	  no_namer, (.keys = 512), .key = "ifindex", .name_label = "dev", .heading = "by interface",
	  .needs_runs = true, .ranked = true, .only_for = "XDP and tc programs")
DIMENSION(BY_CALLER, "by_caller", "split by the place that calls it", OF_CALLS, caller_key,
	  caller_namer, (.keys = 2048, .is_described = true), .key = "source",
	  .name_label = "caller", .heading = "by caller", .needs_runs = true, .ranked = true,
	  .known_by_name = true)
DIMENSION(BY_ARG, "by_arg", "split by the value of an argument", OF_ANY, arg_key, arg_namer,
	  (.keys = 512, .is_described = true), .key = "arg", .name_label = "value",
	  .heading = "by argument", .needs_runs = true, .ranked = true, .known_by_name = true)
DIMENSION(BY_CALLEE, "by_callee", "split among the programs that tail calls reach", OF_PROGRAMS,
	  no_key, no_namer, (.of_code = true), .key = "id", .name_label = "callee",
	  .heading = "by callee", .ranked = true, .known_by_name = true, .only_for = "BPF programs")
DIMENSION(BY_MAP, "by_map", "split the helpers' cost by map", OF_PROGRAMS, no_key, no_namer,
	  (.of_code = true), .key = "id", .name_label = "map", .heading = "by map", .ranked = true,
	  .known_by_name = true, .of_calls = true, .only_for = "BPF programs")

#undef DIMENSION

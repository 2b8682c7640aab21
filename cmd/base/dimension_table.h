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

#undef DIMENSION

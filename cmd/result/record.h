/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One run, as `trace` prints it. */
#pragma once

#include "perf/metric.h"
#include "target/elf/lines.h"
#include "target/target.h"

struct arg_value {
	enum arg_type type;
	bool known;
	__u64 number;
	char *text; /* of a string or a pointer */
};

struct record {
	const struct target *target;
	__u64 start_ns; /* CLOCK_MONOTONIC */
	__u64 end_ns; /* records come in this order */
	__u64 gap_ns; /* since the start of the target's previous run; 0 for its first */
	__s64 ret;
	bool has_ret;
	bool has_thread; /* false: it has no ids in this pid namespace */
	bool has_cpu;
	int cpu;
	__u32 pid;
	__u32 tid;
	__u64 goroutine; /* tells the live goroutines of one process apart; 0 outside Go code */
	char comm[17];
	__u32 valid; /* bit i: values[i] was measured */
	__u64 values[METRIC_SLOTS]; /* in the order of the metric set */
	size_t arg_count;
	struct arg_value args[ARG_SLOTS];
	const struct stack_frames
		*stack; /* from the caller outwards; NULL unless it was asked for */
};

struct record_totals {
	__u64 written;
	__u64 dropped; /* because the reader fell behind */
	const struct report *report; /* of all runs, for a format that shows one; else NULL */
};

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

enum thread_state {
	THREAD_RUNNING,
	THREAD_BLOCKED, /* and then waiting for a CPU */
	THREAD_PREEMPTED,
	THREAD_STATES,
};

static inline const char *thread_state_name(enum thread_state state)
{
	return state == THREAD_RUNNING	 ? "running"
	       : state == THREAD_BLOCKED ? "blocked"
					 : "preempted";
}

struct inside_stack {
	enum thread_state state;
	__u64 ns;
	__u64 new_ns; /* the part that was in no earlier record, of a call inside this one */
	struct stack_frames frames; /* the last is the traced function */
};

struct inside_wait {
	enum thread_state state;
	__u64 start_ns;
	__u64 end_ns;
};

/* What the thread did from a record's start to its end. */
struct inside {
	__u64 ns[THREAD_STATES];
	VEC(struct inside_stack) stacks; /* the longest first; they add up to `ns` */
	VEC(struct inside_wait) new_waits; /* those that were in no earlier record, in order */
	/* Up to the outermost that is traced too, if a sample has shown one. It is not the owner.
	 */
	struct stack_frames traced_callers;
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
	/* These are NULL unless they were asked for, and are known. */
	const struct stack_frames *stack; /* from the caller outwards */
	const struct inside *inside;
};

struct record_totals {
	__u64 written;
	__u64 dropped; /* because the reader fell behind */
	const struct report *report; /* of all runs, for a format that shows one; else NULL */
};

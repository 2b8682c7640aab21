/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the probes keep for each thread, and its readings. */
#pragma once

#include "uprobe/settings.h"

#define SAMPLE_ATTEMPTS 3

/* The totals of a thread or a goroutine. */
struct nest {
	__u64 id;
	__u64 open; /* calls of functions */
	struct totals metrics[METRIC_SLOTS];
};

/* Probes on one thread never interrupt each other, so this is also their scratch space. */
struct thread {
	struct outcome outcomes[METRIC_SLOTS]; /* of its latest call; calibration reads them */
	__u64 id; /* tells it from an earlier thread at the same address */
	__u64 task;
	__u32 process; /* as the kernel numbers it */
	__u64 switches;
	__u64 burst; /* the latest in which it hit an idle point */
	struct switch_check check;
	/* Plus 1: the point whose own link has just taken the hit that the family's sees. */
	__u64 handled_point;

	/* The current hit. */
	__u64 frame;
	__u64 now_ns;
	__u64 missed_switches; /* as of `now` */
	__u64 depth; /* for a span: how far the stack has grown */
	__u64 span_id; /* a hash of a USDT probe's first argument, or 0 */
	struct user_caller return_address; /* for by_caller */
	__s64 caller_key;
	__s64 arg_key;
	__s64 ret;
	bool ends_at_entry; /* a call that begins here also ends here */
	bool displaces; /* the span that begins here has taken an open one's place */
	__u32 hit_kind;
	__u32 caller;
	__u32 valid; /* bit i: now[i] was read */
	struct level now[METRIC_SLOTS];

	struct level offsets[METRIC_SLOTS];
	struct nest nest;
	struct call_record record;
	struct {
		__u64 at_hit;
		__u64 at_start;
	} sending[METRIC_SLOTS];
};
_Static_assert(sizeof(struct thread) <= sizeof(zeroes), "a new thread starts as zeroes");

/* By task address: the scheduler's tracepoint gives that without any knowledge of kernel types. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, THREAD_LIMIT);
	__type(key, __u64);
	__type(value, struct thread);
} threads SEC(".maps");

static __always_inline struct thread *thread_current(void)
{
	__u64 task = bpf_get_current_task();
	struct thread *thread = find_or_add(&threads, &task);

	if (thread && !thread->id) {
		thread->id = thread->nest.id = mix(task) + bpf_ktime_get_ns();
		thread->task = task;
		thread->process = bpf_get_current_pid_tgid() >> 32;
		__sync_fetch_and_add(&stacks, 1);
	}
	return thread;
}

static __always_inline __u64 in_process(const struct thread *thread, __u64 address)
{
	return mix(mix(address) + thread->process);
}

__noinline int thread_read(struct thread *thread)
{
	__u64 now_ns = levels.reads_clock ? bpf_ktime_get_ns() : 0;
	__u32 failed = 0;

	if (!thread)
		return 0;
	for_each_metric(metric)
		failed |=
			level_read(&thread->now[metric], &thread->offsets[metric], metric, now_ns);
	thread->now_ns = now_ns;
	thread->valid = ~failed;
	return 0;
}

/* A probe can be preempted between reading a counter and reading its offset. */
__noinline int thread_read_unswitched(struct thread *thread)
{
	__u32 here = ON_CPU(bpf_get_smp_processor_id());

	if (!thread)
		return 0;
	repeat(attempt, SAMPLE_ATTEMPTS) {
		__u64 switches = *(volatile __u64 *)&thread->switches;

		switch_check_move(&thread->check, here, here);
		thread->missed_switches = thread->check.missed;
		thread_read(thread);
		if (switches == *(volatile __u64 *)&thread->switches)
			return 0;
	}
	thread->valid = 0;
	return 0;
}

/* Fills thread->now. */
static __always_inline void thread_sample(struct thread *thread)
{
	if (levels.follows_switches)
		thread_read_unswitched(thread);
	else
		thread_read(thread);
}

/* `direction` is 1 for a thread that gets this CPU, and -1 for one that leaves it. */
static __always_inline void thread_switch(__u64 task, __s64 direction)
{
	struct thread *thread = bpf_map_lookup_elem(&threads, &task);

	if (!thread)
		return;
	check_switch(&thread->check, direction);
	thread->switches++;
	for_each_metric(metric)
		level_switch(&thread->offsets[metric], metric, direction);
}

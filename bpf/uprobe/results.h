/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The counts of each function. The costs of its calls, and their breakdowns, go to the store. */
#pragma once

#include "uprobe/caller.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__type(key, __u32);
	__type(value, struct func_counts);
} func_counts SEC(".maps");

static __always_inline struct func_counts *counts_of(__u32 target)
{
	return element(&func_counts, target);
}

/* Counts a call that begins. `keys` gets the slices that it is in so far. `thread` may be NULL. */
static __always_inline void count_run(struct func_counts *counts, __u32 target,
				      const struct thread *thread, struct run_keys *keys)
{
	struct run_facts facts = { .arg = SLICE_OTHER, .caller = SLICE_OTHER };

	atomic_add(&counts->runs, 1);
	if (!store_settings.dimensions)
		return;
	if (reads_call() && thread) {
		facts.arg = thread->arg_key;
		facts.caller = thread->caller_key;
	}
	store_count(target, &facts, keys);
	if (!reads_call() || !thread)
		return;
	describe_text_key(keys, &thread->record.args);
	describe_caller_key(keys, thread);
}

/* A warm-up goes through all the code that records a call, but into a function of calibration. */
static __always_inline void count_end(struct call *call)
{
	struct func_counts *counts = counts_of(call->target);

	if (!counts)
		return;
	atomic_add(&counts->ended, 1);
	if (!call->is_warm_up)
		return;
	atomic_add(&counts->warm_ups, 1);
	call->target = target_count;
}

/* Files thread->outcomes, for a call that has ended. */
static __always_inline void record_call(const struct thread *thread, struct call *call,
					bool returned)
{
	if (store_settings.dimensions)
		store_count(call->target,
			    &(struct run_facts){
				    .ret = thread->ret, .at_exit = true, .has_ret = returned },
			    &call->keys);
	for_each_metric(metric) {
		if (levels.setups[metric].source != SOURCE_NONE)
			outcome_store(&thread->outcomes[metric], call->target, &call->keys, metric);
	}
}

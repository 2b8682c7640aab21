/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Results. All CPUs add to one copy, which is allocated when its function first runs. */
#pragma once

#include "uprobe/thread.h"

#define RAISE_ATTEMPTS 4

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct func_counts);
} func_counts SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct slice_key);
	__type(value, struct slice_head);
} slices SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, __u64);
	__type(value, struct result_page);
} pages SEC(".maps");

static __always_inline struct func_counts *counts_of(__u32 target)
{
	return bpf_map_lookup_elem(&func_counts, &target);
}

static __always_inline void add(__u64 *counter, __u64 amount)
{
	__sync_fetch_and_add(counter, amount);
}

static __always_inline void raise_to(__u64 *highest, __u64 value)
{
	repeat(attempt, RAISE_ATTEMPTS) {
		__u64 seen = *(volatile __u64 *)highest;

		if (seen >= value || __sync_val_compare_and_swap(highest, seen, value) == seen)
			return;
	}
}

static __always_inline void count_unrecorded(struct page_key key)
{
	struct func_counts *counts = counts_of(key.target);
	__u32 metric = key.metric;

	core_opaque(metric);
	if (counts && metric < METRIC_SLOTS)
		add(key.slicing == SLICE_NONE ? &counts->unrecorded[metric] : &counts->unsliced, 1);
}

/* A global function is verified once, however many metrics and slices call it. */
__noinline int outcome_record(const struct outcome *outcome, __u32 target, __u32 slicing,
			      __u32 slice, __u32 metric)
{
	struct page_key key = { target, slice, slicing, metric, LOSS_PAGE };
	struct result_page *page;
	__u32 bucket;

	if (!outcome)
		return 0;
	bucket = outcome->loss == LOSS_NONE ? hist_bucket(outcome->cost)
					    : LOSS_PAGE * HIST_STEPS + outcome->loss;
	key.page = bucket / HIST_STEPS;
	page = find_or_add(&pages, &key);
	if (!page) {
		count_unrecorded(key);
		return 0;
	}
	if (outcome->loss == LOSS_NONE) {
		raise_to(&page->inverted_min, ~outcome->cost);
		raise_to(&page->max, outcome->cost);
		add(&page->sum, outcome->raw);
		if (outcome->nested)
			add(&page->nested, outcome->nested);
		if (outcome->callees)
			add((__u64 *)&page->callees, outcome->callees);
	}
	add(&page->counts[bucket % HIST_STEPS], 1);
	return 0;
}

static __always_inline void outcomes_record(const struct thread *thread, __u32 target,
					    enum slicing slicing, __u32 slice)
{
	for_each_metric(metric) {
		if (metric_setups[metric].source != SOURCE_NONE)
			outcome_record(&thread->outcomes[metric], target, slicing, slice, metric);
	}
}

static __always_inline struct slice_head *slice_add(const struct slice_key *key, __u64 number)
{
	struct slice_head head = { .number = number };

	bpf_map_update_elem(&slices, key, &head, BPF_NOEXIST);
	return bpf_map_lookup_elem(&slices, key);
}

static __always_inline void count_run(struct func_counts *counts, __u32 target)
{
	struct slice_key key = { .target = target, .slicing = SLICE_CPU };
	struct slice_head *slice;

	add(&counts->runs, 1);
	if (!per_cpu)
		return;
	key.value = bpf_get_smp_processor_id();
	slice = bpf_map_lookup_elem(&slices, &key) ?: slice_add(&key, key.value);
	add(slice ? &slice->runs : &counts->unsliced, 1);
}

/* Files thread->outcomes again, by CPU and, if it is known, by thread->ret. */
__noinline int slices_record(const struct thread *thread, __u32 target, __u32 cpu, __u32 returned)
{
	struct slice_key key = { .target = target, .slicing = SLICE_RET };
	struct func_counts *counts = counts_of(target);
	struct slice_head *slice;

	if (!thread || !counts)
		return 0;
	if (per_cpu)
		outcomes_record(thread, target, SLICE_CPU, cpu);
	if (!by_ret)
		return 0;
	key.value = thread->ret;
	slice = returned ? bpf_map_lookup_elem(&slices, &key) : NULL;
	/* A function that returns pointers would fill the maps, at the expense of all others. */
	if (returned && !slice && counts->ret_values < RET_VALUES)
		slice = slice_add(&key, __sync_fetch_and_add(&counts->ret_values, 1));
	add(slice ? &slice->runs : &counts->unsliced, 1);
	if (slice)
		outcomes_record(thread, target, SLICE_RET, slice->number);
	return 0;
}

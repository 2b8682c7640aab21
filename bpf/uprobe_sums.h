/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Results. All CPUs add to one copy, which is allocated when its function first runs. */
#pragma once

#include "uprobe_thread.h"

#define RAISE_ATTEMPTS 4

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, struct tab);
} tabs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(key_size, sizeof(struct sums_key));
	__uint(value_size, sizeof(struct sums));
} sums SEC(".maps");
_Static_assert(sizeof(struct sums) <= sizeof(zeroes), "new sums start as zeroes");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct sums_key);
	__type(value, struct hist_page);
} hist_pages SEC(".maps");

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

/* Global functions are verified once, however many metrics and slices call them. */
__noinline int metric_sums_add(struct metric_sums *into, const struct outcome *outcome,
			       const struct sums_key *key, __u32 metric)
{
	struct sums_key page_key;
	struct hist_page *page;
	__u32 bucket;
	__u64 loss;

	if (!into || !outcome || !key)
		return 0;
	loss = outcome->loss;
	if (loss < LOSS_COUNT) {
		add(&into->lost[loss], 1);
		return 0;
	}
	bucket = hist_bucket(outcome->cost);
	page_key = *key;
	page_key.page = metric * HIST_PAGES + bucket / HIST_STEPS;
	page = find_or_add(&hist_pages, &page_key);
	if (!page) {
		add(&into->lost[LOSS_TABLE_FULL], 1);
		return 0;
	}
	raise_to(&into->inverted_min, ~outcome->cost);
	raise_to(&into->max, outcome->cost);
	add(&page->counts[bucket % HIST_STEPS], 1);
	add(&into->sum, outcome->raw);
	if (outcome->nested)
		add(&into->nested, outcome->nested);
	if (outcome->callees)
		add((__u64 *)&into->callees, outcome->callees);
	add(&into->count, 1);
	return 0;
}

static __always_inline void sums_add(struct sums *into, const struct sums_key *key,
				     const struct thread *thread)
{
	for_each_metric(metric)
	{
		if (gauges[metric].source != SOURCE_NONE)
			metric_sums_add(&into->metrics[metric], &thread->outcomes[metric], key,
					metric);
	}
}

static __always_inline void count_run(struct tab *tab, __u32 target)
{
	struct sums_key key = { .target = target, .slicing = SLICE_CPU };
	struct sums *slice;

	add(&tab->runs, 1);
	if (!per_cpu)
		return;
	key.value = bpf_get_smp_processor_id();
	slice = find_or_add(&sums, &key);
	add(slice ? &slice->runs : &tab->unsliced, 1);
}

/* A function that returns pointers would fill the map, at the expense of all others. */
static __always_inline struct sums *ret_slice(struct tab *tab, const struct sums_key *key)
{
	struct sums *slice = bpf_map_lookup_elem(&sums, key);

	if (slice || tab->ret_values >= RET_VALUES)
		return slice;
	add(&tab->ret_values, 1);
	return find_or_add(&sums, key);
}

/* Files thread->outcomes. `returned` says whether thread->ret is the call's return value. */
__noinline int sums_record(const struct thread *thread, __u32 target, __u32 cpu, __u32 returned)
{
	struct sums_key key = { .target = target };
	struct tab *tab = bpf_map_lookup_elem(&tabs, &key.target);
	struct sums *into = find_or_add(&sums, &key);

	if (!thread || !tab)
		return 0;
	if (!into) {
		add(&tab->table_full, 1);
		return 0;
	}
	sums_add(into, &key, thread);
	add(&into->runs, 1);
	if (per_cpu) {
		key = (struct sums_key){ .target = target, .slicing = SLICE_CPU, .value = cpu };
		into = bpf_map_lookup_elem(&sums, &key);
		if (into)
			sums_add(into, &key, thread);
	}
	if (by_ret) {
		key.slicing = SLICE_RET;
		key.value = thread->ret;
		into = returned ? ret_slice(tab, &key) : NULL;
		if (into)
			sums_add(into, &key, thread);
		add(into ? &into->runs : &tab->unsliced, 1);
	}
	return 0;
}

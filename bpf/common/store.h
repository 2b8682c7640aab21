/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Files runs in the store of store_abi.h, which all CPUs share. A probe calls store_count() when a
 * run begins and when it ends, and then store_add_to_slices() for each metric.
 *
 * The includer defines STORE_LINKAGE. An empty one makes a global function, which the verifier
 * checks only once. A program that is loaded without BTF can have only `static` ones. Probes
 * on functions also define STORE_HAS_CALLS, for the dimensions that only calls have.
 */
#pragma once

#include "common/keys.h"
#include "extremes.h"

/* User space puts maps of the right sizes in the place of these three. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct store_target);
} store_targets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct store_key);
	__type(value, struct store_slice);
} store_slices SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, struct store_key);
	__type(value, struct store_page);
} store_pages SEC(".maps");

__u64 store_keys;
__u64 store_spare_keys;
struct key_vote store_votes[STORE_VOTES];

static __always_inline bool store_keeps(enum dimension by)
{
#ifdef STORE_OF_PROGRAMS
	__u64 possible = DIMENSIONS_OF_PROGRAMS;
#else
	__u64 possible = DIMENSIONS_OF_CALLS;
#endif

	return possible >> by & 1 && !dimension_rule(by).of_code &&
	       store_settings.dimensions >> by & 1;
}

static __always_inline void store_extreme(__u64 *kept, __u64 value, __u64 which)
{
	if (!store_settings.lacks_exchange)
		keep_extreme(kept, value, which);
	else if ((*kept ^ which) < (value ^ which))
		*kept = value;
}

/*
 * Adds a slice if there is room for it. A target with countless keys would fill the maps, at the
 * expense of all others. `room` is what the target is sure of, and 0 for no limit.
 */
static __noinline void store_admit(const struct store_key *place, __u32 room)
{
	struct store_target *totals = element(&store_targets, place->target);
	__u64 by = place->dimension;
	bool is_spare, must_win;

	core_opaque(by);
	if (!totals || by >= DIMENSION_COUNT)
		return;
	is_spare = room && totals->by[by].keys >= room;
	must_win = is_spare ? store_spare_keys >= store_settings.spare_keys
			    : room && store_keys >= STORE_OPEN_KEYS;
	if (must_win) {
		__u64 hash = mix(mix(place->key) + place->target * DIMENSION_COUNT + by);

		if (!key_wins(&store_votes[hash % STORE_VOTES], hash, totals->by[by].winners))
			return;
	}
	if (bpf_map_update_elem(&store_slices, place, zeroes, BPF_NOEXIST))
		return;
	__sync_fetch_and_add(&totals->by[by].keys, 1);
	__sync_fetch_and_add(&totals->by[by].winners, must_win);
	atomic_add(&store_spare_keys, is_spare);
	atomic_add(&store_keys, 1);
}

/* The key's slice, or NULL. */
static __always_inline struct store_slice *store_slice_of(__u32 target, enum dimension by,
							  __s64 key)
{
	struct store_key place = { key, target, by, 0, 0 };
	struct store_slice *slice = bpf_map_lookup_elem(&store_slices, &place);

	if (slice)
		return slice;
	store_admit(&place, dimension_rule(by).of_task && key == SLICE_SOFTIRQ
				    ? 0
				    : dimension_rule(by).keys);
	return bpf_map_lookup_elem(&store_slices, &place);
}

static __always_inline void store_count_in(__u32 target, enum dimension by,
					   const struct run_facts *facts, struct run_keys *run)
{
	bool taskless = dimension_rule(by).of_task && facts->in_interrupt;
	struct store_slice *slice = NULL;
	struct store_target *totals;
	__s64 key = SLICE_SOFTIRQ;

	if (taskless || run_key(by, facts, &key))
		slice = store_slice_of(target, by, key);
	if (slice) {
		if (dimension_rule(by).is_described && !slice->runs)
			run->known |= KEY_IS_NEW(by);
		atomic_add(&slice->runs, 1);
		if (!taskless)
			run_key_name(by, slice->name);
	} else if ((totals = element(&store_targets, target))) {
		atomic_add(dimension_rule(by).no_other ? &totals->by[by].left_out
						       : &totals->by[by].other_runs,
			   1);
	}
	run->keys[by] = slice ? key : SLICE_OTHER;
	if (slice || !dimension_rule(by).no_other)
		run->known |= 1U << by;
}

/* Counts a run in each dimension whose key is known at this end of it, and adds those to `run`. */
STORE_LINKAGE __noinline int store_count(__u32 target, const struct run_facts *facts,
					 struct run_keys *run)
{
	if (!facts || !run)
		return 0;
	repeat(by, DIMENSION_COUNT) {
		if (store_keeps(by) && dimension_rule(by).at_exit == facts->at_exit)
			store_count_in(target, by, facts, run);
	}
	return 0;
}

static __always_inline void store_count_pageless(__u32 target, __u64 by, __u64 metric)
{
	struct store_target *totals = element(&store_targets, target);

	/* Or the compiler checks the bounds of copies, and the verifier knows none for these. */
	core_opaque(by);
	core_opaque(metric);
	if (totals && by < DIMENSION_COUNT)
		atomic_add(&totals->by[by].left_out, 1);
	else if (totals && metric < METRIC_SLOTS)
		atomic_add(&totals->unrecorded[metric], 1);
}

/* Adds one metric of a run to one slice, or to STORE_WHOLE with the key 0. */
STORE_LINKAGE __noinline int store_add(const struct outcome *outcome, __u32 target, __u32 by,
				       __s64 key, __u32 metric)
{
	struct store_key place = { key, target, by, metric, 0 };
	struct store_page *page;
	__u32 bucket;

	if (!outcome)
		return 0;
	bucket = outcome->loss == LOSS_NONE ? probe_bucket(outcome->cost)
					    : LOSS_PAGE * HIST_STEPS + outcome->loss;
	place.page = bucket / HIST_STEPS;
	page = find_or_add(&store_pages, &place);
	if (!page) {
		store_count_pageless(target, by, metric);
		return 0;
	}
	if (outcome->loss == LOSS_NONE) {
		store_extreme(&page->inverted_min, ~outcome->cost, KEEP_MAX);
		store_extreme(&page->max, outcome->cost, KEEP_MAX);
		atomic_add(&page->sum, outcome->raw);
		if (outcome->nested)
			atomic_add(&page->nested, outcome->nested);
		if (outcome->callees)
			atomic_add((__u64 *)&page->callees, outcome->callees);
	}
	atomic_add(&page->counts[bucket % HIST_STEPS], 1);
	return 0;
}

/* Adds one metric of a run to the slices that it was counted in. Only the whole keeps losses. */
STORE_LINKAGE __noinline int store_add_to_slices(const struct outcome *outcome, __u32 target,
						 const struct run_keys *run, __u32 metric)
{
	if (!outcome || !run || outcome->loss != LOSS_NONE)
		return 0;
	repeat(by, DIMENSION_COUNT) {
		if (store_keeps(by) && run->known >> by & 1)
			store_add(outcome, target, by, run->keys[by], metric);
	}
	return 0;
}

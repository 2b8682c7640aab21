/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the readings at the two ends of a call to its cost, for user and kernel functions alike. */
#pragma once

#include "common/args.h"
#include "common/levels.h"
#include "common/slots.h"
#include "switch_check.h"

/* `direction` is 1 for a thread that gets this CPU, and -1 for one that leaves it. */
static __always_inline void check_switch(struct switch_check *check, __s64 direction)
{
	__u32 here = ON_CPU(bpf_get_smp_processor_id());

	switch_check_move(check, direction > 0 ? OFF_CPU : here, direction > 0 ? here : OFF_CPU);
}

/* The time since the function's previous call began, on any CPU; 0 for its first. */
static __always_inline __u64 take_gap(__u64 *last_start_ns, __u64 now_ns)
{
	__u64 last_ns = __sync_lock_test_and_set(last_start_ns, now_ns);

	return last_ns ? core_clamp(now_ns - last_ns) : 0;
}

/* This runs inside the call's readings, and clang would copy whole structures through the stack. */
static __always_inline void mark_set(struct mark *mark, const struct level *now,
				     const struct totals *totals)
{
	mark->level.value = now->value;
	mark->level.off_ns = now->off_ns;
	mark->totals.hit_costs = totals->hit_costs;
	mark->totals.done = totals->done;
}

/*
 * `thread_loss` says why the thread's own readings do not span the call, if they do not. `valid`
 * has a bit for each metric that was read at both ends. The levels are those of its group's leader.
 */
static __always_inline enum loss metric_loss(__u32 metric, enum loss thread_loss, __u32 valid,
					     const struct level *began, const struct level *ended)
{
	bool may_multiplex = levels.setups[metric].may_multiplex;

	if (levels.setups[metric].source == SOURCE_TIME)
		return LOSS_NONE;
	if (thread_loss != LOSS_NONE || levels.setups[metric].source == SOURCE_CPU_TIME)
		return thread_loss;
	if (~valid & (1U << metric | 1U << levels.setups[metric].leader))
		return levels.pinned && may_multiplex ? LOSS_MULTIPLEXED : LOSS_READ_FAILED;
	if (began->off_ns != ended->off_ns)
		return may_multiplex ? LOSS_MULTIPLEXED : LOSS_READ_FAILED;
	return LOSS_NONE;
}

/* What the probes take off a call's reading of one metric. */
struct correction {
	__s64 baseline; /* as its row shows it */
	__s64 excess; /* how far the probes now cost more than that, on this kind of core */
	__u32 fraction_bits; /* of totals.hit_costs */
	__u64 knows_callees; /* all ones, or 0 if `totals` are not those of the call's mark */
};

/* Fills an outcome that has its `loss`, and adds the call to `totals` for its callers. */
static __always_inline void outcome_compute(struct outcome *outcome, const struct mark *mark,
					    const struct level *now, struct totals *totals,
					    struct correction correction)
{
	__u64 hit_costs = (totals->hit_costs - mark->totals.hit_costs) >> correction.fraction_bits;
	__s64 cost;

	outcome->raw = now->value - mark->level.value;
	outcome->nested = (hit_costs & correction.knows_callees) + correction.excess;
	outcome->callees = (totals->done - mark->totals.done) & correction.knows_callees;
	cost = outcome->raw - outcome->nested - correction.baseline;
	outcome->cost = core_clamp(cost);
	if (outcome->loss == LOSS_NONE)
		totals->done += (cost - outcome->callees) & correction.knows_callees;
}

static __always_inline void outcome_store(const struct outcome *outcome, __u32 target,
					  const struct run_keys *keys, __u32 metric)
{
	store_add(outcome, target, STORE_WHOLE, 0, metric);
	if (store_settings.dimensions)
		store_add_to_slices(outcome, target, keys, metric);
}

/* Puts one metric of a call into its record. */
static __always_inline void record_outcome(struct run_record *record, __u32 metric,
					   const struct outcome *outcome)
{
	/* Only LOSS_NONE makes this negative. A comparison would be a branch. */
	__u32 measured = failure_bit(LOSS_NONE - 1 - outcome->loss);

	record->values[metric] = outcome->cost * measured;
	record->valid |= measured << metric;
}

/* Whether `trace` keeps the record. `above` is a constant. */
static __always_inline bool record_is_above(const struct run_record *record, __u32 above,
					    __u64 value)
{
	if (above == ABOVE_GAP)
		return record->gap_ns > value;
	return above >= METRIC_SLOTS || record->values[above] > value;
}

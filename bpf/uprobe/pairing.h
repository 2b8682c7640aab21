/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The two ends of a call. */
#pragma once

#include "uprobe/overlap.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(int));
} records SEC(".maps");

/* For `trace`, by slot: the arguments of the open calls. User space sets the size. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct call_args));
} open_args SEC(".maps");

#define NO_NEW_CALL (-1)

enum link_state {
	LINK_FREE,
	LINK_JUMPED_HERE,
	LINK_LOOPED,
};

static __always_inline __u32 entry_group(const struct point *point)
{
	return point->flags & (POINT_FAST | POINT_SPAN) ? point->target : point->group;
}

static __always_inline bool is_span(const struct point *point)
{
	return has_spans && point->flags & POINT_SPAN;
}

/* Whether the call may have ended while its probes were off. */
static __always_inline bool is_stale(const struct call *call, const struct point *point)
{
	return has_budget && call->epoch != point->epoch;
}

/* The slot of the call with that place in the current frame's chain, or -1. */
__noinline int chain_slot(const struct thread *thread, __u32 group, __u32 link)
{
	return thread && link < CALL_CHAIN ? slot_find(call_tag(thread, group, link)) : -1;
}

__noinline int chain_length(const struct thread *thread, __u32 group)
{
	repeat(link, CALL_CHAIN) {
		if (chain_slot(thread, group, link) < 0)
			return link;
	}
	return CALL_CHAIN;
}

__noinline int chain_abandon(const struct thread *thread, __u32 group, __u32 from)
{
	repeat(i, CALL_CHAIN) {
		int slot = chain_slot(thread, group, from + i);

		if (slot < 0)
			break;
		slot_abandon(slot);
	}
	return 0;
}

/*
 * What a hit of an entry means for one place in its frame's chain. An open call has jumped here if
 * it has the same return address and all our exits among its own. Otherwise it was left without
 * returning, and a new call has reused its stack.
 */
__noinline int link_examine(struct thread *thread, const struct point *point, __u32 link)
{
	struct call *call;

	if (!thread || !point)
		return LINK_FREE;
	call = call_at(chain_slot(thread, entry_group(point), link));
	if (!call)
		return LINK_FREE;
	if (is_span(point) && !is_stale(call, point)) {
		/* A span that begins deeper in the stack is inside the open one. */
		if (thread->depth > call->reach)
			return LINK_JUMPED_HERE;
		if (thread->depth == call->reach && call->caller != thread->caller &&
		    SPAN_COPY(call->caller) == SPAN_COPY(thread->caller))
			return LINK_LOOPED;
		thread->displaces = true;
	} else if (call->caller == thread->caller && !(point->reach & ~call->reach) &&
		   !is_stale(call, point)) {
		if (call->target != point->target)
			return LINK_JUMPED_HERE;
		if (point->flags & POINT_LOOPS && call->again) {
			call->again = false;
			return LINK_LOOPED;
		}
	}
	chain_abandon(thread, entry_group(point), link);
	return LINK_FREE;
}

/* The place of a call that begins here, CALL_CHAIN if there is none, or NO_NEW_CALL. */
__noinline int chain_next_link(struct thread *thread, const struct point *point)
{
	repeat(link, CALL_CHAIN) {
		int state = link_examine(thread, point, link);

		if (state != LINK_JUMPED_HERE)
			return state == LINK_FREE ? (int)link : NO_NEW_CALL;
	}
	return CALL_CHAIN;
}

static __always_inline void call_fill(struct call *call, struct thread *thread, struct nest *nest,
				      const struct point *point)
{
	call->thread_id = thread->id;
	call->nest_id = nest->id;
	call->open_before = nest->open;
	nest->open += !is_span(point);
	call->reach = is_span(point) ? thread->depth : point->reach;
	call->target = point->target;
	call->caller = thread->caller;
	call->window = thread->ends_at_entry ? HIT_RET : point->window;
	if (has_spans)
		call->baseline = thread->ends_at_entry ? HIT_RET : point->baseline;
	call->again = false;
	if (has_budget)
		call->epoch = point->epoch;
	call->task = thread->task;
	if (within) {
		call->tid = bpf_get_current_pid_tgid();
		inside_enter(call->tid);
	}
	/* Last, so that little of the probe is in the call's readings. */
	thread_sample(thread);
	call->valid = thread->valid;
	call->missed_switches = thread->missed_switches;
	for_each_metric(metric)
		mark_set(&call->marks[metric], &thread->now[metric], &nest->metrics[metric]);
}

/* Returns whether it has sampled the thread. */
__noinline int call_open(struct thread *thread, struct nest *nest, const struct point *point)
{
	struct run_keys keys = {};
	struct call *call;
	struct func_counts *counts;
	int slot = -1;
	int link = 0;

	if (!thread || !nest || !point)
		return 0;
	counts = counts_of(point->target);
	if (!counts)
		return 0;
	/* Most frames are empty, and with some mitigations each function call is dear. */
	if (slot_find(call_tag(thread, entry_group(point), 0)) >= 0)
		link = chain_next_link(thread, point);
	if (link == NO_NEW_CALL)
		return 0;
	count_run(counts, point->target, thread, &keys);
	if (link < CALL_CHAIN)
		slot = slot_claim(call_tag(thread, entry_group(point), link));
	call = call_at(slot);
	if (!call) {
		atomic_add(&counts->table_full, 1);
		return 0;
	}
	if (store_settings.dimensions)
		call->keys = keys;
	if (has_budget)
		call->is_warm_up = counts->runs <= counts->warm_until;
	if (tracing && arg_settings.count)
		args_copy(element(&open_args, slot), &thread->record.args);
	if (is_span(point)) {
		call->span_id = thread->span_id;
		span_note_begin(thread, point);
	}
	call_fill(call, thread, nest, point);
	if (tracing) {
		call->start_ns = thread->now_ns;
		call->gap_ns = take_gap(&counts->last_start_ns, thread->now_ns);
	}
	return 1;
}

static __always_inline enum loss thread_loss(const struct thread *thread, const struct call *call)
{
	if (call->thread_id != thread->id)
		return LOSS_MIGRATED;
	if (!call->valid || !thread->valid || call->missed_switches != thread->missed_switches)
		return LOSS_PREEMPTED;
	return LOSS_NONE;
}

/* Works out thread->outcomes. */
static __always_inline void call_compute(struct thread *thread, struct nest *nest,
					 const struct call *call)
{
	/* A coroutine that has changed threads cannot tell what its callees cost. */
	__u64 same_nest = call->nest_id == nest->id ? ~0ULL : 0;
	__u32 window = call->window % HIT_SLOTS;
	__u32 kind = core_kind();

	core_opaque(same_nest);
	for_each_metric(metric) {
		struct outcome *outcome = &thread->outcomes[metric];
		__u32 leader = levels.setups[metric].leader;

		outcome->loss =
			metric_loss(metric, thread_loss(thread, call), call->valid & thread->valid,
				    &call->marks[leader].level, &thread->now[leader]);
		outcome_compute(outcome, &call->marks[metric], &thread->now[metric],
				&nest->metrics[metric],
				(struct correction){
					.baseline = windows[window][metric],
					.excess = window_excess[kind][window][metric],
					.fraction_bits = COST_FRACTION_BITS,
					.knows_callees = same_nest,
				});
		if (has_spans)
			outcome->nested += windows[window][metric] -
					   windows[call->baseline % HIT_SLOTS][metric];
	}
}

/* Fills thread->record, and returns whether it is to be sent. */
static __always_inline bool call_describe(struct thread *thread, const struct call *call,
					  __u32 flags)
{
	struct run_record *record = &thread->record.run;

	record->start_ns = call->start_ns;
	record->gap_ns = call->gap_ns;
	record->ret = thread->ret;
	record->target = call->target;
	record->valid = (flags & POINT_RETURNS ? 0 : RECORD_NO_RET) |
			(flags & POINT_RETURNED ? RECORD_RETURNED : 0);
	for_each_metric(metric) {
		if (levels.setups[metric].source != SOURCE_NONE)
			record_outcome(record, metric, &thread->outcomes[metric]);
	}
	return record_is_above(record, above, above_value);
}

/* The threads of a process wait for each other inside the kernel's probe code. */
__noinline int count_overlap(const struct thread *thread, __u32 target)
{
	struct func_counts *counts = counts_of(target);
	__u64 current;

	if (!thread || !counts)
		return 0;
	current = (__u64)thread->process << 32 | (__u32)thread->id;
	if (counts->last_thread != current && counts->last_thread >> 32 == thread->process &&
	    (__s64)(thread->now_ns - counts->last_end_ns) < (__s64)exit_ns)
		atomic_add(&counts->overlaps, 1);
	counts->last_thread = current;
	counts->last_end_ns = thread->now_ns;
	return 0;
}

/* The cost of a callee that has not ended is in the call's self cost. */
__noinline int count_unsure_self(const struct thread *thread, __u32 target)
{
	struct func_counts *counts = counts_of(target);

	if (!thread || !counts)
		return 0;
	for_each_metric(metric) {
		const struct outcome *outcome = &thread->outcomes[metric];

		if (levels.setups[metric].source == SOURCE_NONE)
			continue;
		if (outcome->loss == LOSS_NONE)
			atomic_add(&counts->unsure_self,
				   core_clamp(outcome->cost - outcome->callees));
		break;
	}
	return 0;
}

/* Returns whether thread->record is to be sent. */
__noinline int call_close(struct thread *thread, struct nest *nest, const struct point *point,
			  __s32 slot)
{
	struct call *call = call_at(slot);
	bool send;

	if (!thread || !nest || !point || !call)
		return 0;
	if (is_stale(call, point))
		return slot_abandon(slot);
	if (point->flags & POINT_SHARED &&
	    (call->caller != thread->caller || !(call->reach >> point->bit % 64 & 1)))
		return slot_abandon(slot);
	if (call->nest_id != nest->id)
		atomic_add(&stacks, 1);
	if (levels.reads_clock)
		count_overlap(thread, call->target);
	call_compute(thread, nest, call);
	if (call->nest_id == nest->id && !is_span(point)) {
		if (nest->open > call->open_before + 1)
			count_unsure_self(thread, call->target);
		nest->open = call->open_before;
	}
	if (has_budget)
		count_end(call);
	record_call(thread, call, point->flags & POINT_RETURNS);
	send = tracing && call->target < target_count && call_describe(thread, call, point->flags);
	if (send && arg_settings.count)
		args_copy(&thread->record.args, element(&open_args, slot));
	slot_release(slot, call);
	return send;
}

/* Calibration sends no records, and `above` only some, so what one costs is measured each time. */
__noinline int send_begin(struct thread *thread)
{
	__u32 valid;

	if (!thread)
		return 0;
	valid = thread->valid;
	for_each_metric(metric)
		thread->sending[metric].at_hit = thread->now[metric].value;
	thread_sample(thread);
	for_each_metric(metric)
		thread->sending[metric].at_start = thread->now[metric].value;
	return valid & thread->valid;
}

/*
 * Adds what sending cost to the cost of this hit. The other calls that end here get the hit's
 * readings plus that cost, which is then subtracted from them like that of any probe.
 */
__noinline int send_end(struct thread *thread, struct nest *nest, __u32 valid)
{
	if (!thread || !nest)
		return 0;
	thread_sample(thread);
	thread->valid &= valid;
	for_each_metric(metric) {
		__u64 cost = thread->now[metric].value - thread->sending[metric].at_start;

		cost *= thread->valid >> metric & 1;
		nest->metrics[metric].hit_costs += cost << COST_FRACTION_BITS;
		thread->now[metric].value = thread->sending[metric].at_hit + cost;
	}
	return 0;
}

static __always_inline void link_close(void *ctx, struct thread *thread, struct nest *nest,
				       const struct point *point, __u32 link)
{
	int slot = link ? chain_slot(thread, point->group, link)
			: slot_find(call_tag(thread, point->group, 0));
	__u32 valid;

	if (!call_close(thread, nest, point, slot) || !tracing)
		return;
	valid = corrects ? send_begin(thread) : 0;
	call_send(ctx, &records, &thread->record, USER_STACK_POINTER(ctx));
	if (corrects)
		send_end(thread, nest, valid);
}

/* The last function of a chain ends first: it is a callee of the one before it. */
static __always_inline void chain_close(void *ctx, struct thread *thread, struct nest *nest,
					const struct point *point)
{
	if (has_chains && point->flags & POINT_SHARED) {
		__u32 length = chain_length(thread, point->group);

		repeat(i, CALL_CHAIN - 1) {
			if (CALL_CHAIN - 1 - i < length)
				link_close(ctx, thread, nest, point, CALL_CHAIN - 1 - i);
		}
	}
	link_close(ctx, thread, nest, point, 0);
}

__noinline int link_expect_again(const struct thread *thread, __u32 group, __u32 link)
{
	struct call *call = call_at(chain_slot(thread, group, link));

	if (!call)
		return 0;
	call->again = true;
	return 1;
}

/* The next hit of an entry in this frame is a loop's, not a new call's. */
__noinline int chain_expect_again(const struct thread *thread, __u32 group)
{
	repeat(link, CALL_CHAIN) {
		if (!link_expect_again(thread, group, link))
			break;
	}
	return 0;
}

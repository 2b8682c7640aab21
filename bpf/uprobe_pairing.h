/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The two ends of a call. */
#pragma once

#include "uprobe_calls.h"

struct {
	__uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(int));
} records SEC(".maps");

#define NO_NEW_CALL (-1)

static __always_inline __u32 chain_limit(__u32 flags)
{
	return flags & POINT_SHARED && !(flags & POINT_FAST) ? CALL_CHAIN : 1;
}

static __always_inline __u32 entry_group(const struct point *point)
{
	return point->flags & POINT_FAST ? point->target : point->group;
}

__noinline int chain_abandon(const struct thread *thread, __u32 group, __u32 from, __u32 limit)
{
	for (__u32 i = 0; thread && i < CALL_CHAIN && from + i < limit; i++) {
		int slot = slot_find(call_tag(thread, group, from + i));

		if (slot < 0)
			break;
		slot_abandon(slot);
	}
	return 0;
}

/*
 * The link that a call which begins here takes in its frame's chain. An open call in this frame has
 * jumped here if it has the same return address and all our exits among its own. Otherwise it was
 * left without returning, and a new call has reused its stack.
 */
__noinline int chain_next_link(const struct thread *thread, const struct point *point)
{
	__u32 limit;

	if (!thread || !point)
		return 0;
	limit = chain_limit(point->flags);
	for (__u32 link = 0; link < CALL_CHAIN && link < limit; link++) {
		struct call *call = call_at(slot_find(call_tag(thread, entry_group(point), link)));

		if (!call)
			return link;
		if (call->caller == thread->caller && !(point->reach & ~call->reach)) {
			if (call->target != point->target && limit > 1)
				continue;
			if (point->flags & POINT_LOOPS && call->again) {
				call->again = false;
				return NO_NEW_CALL;
			}
		}
		chain_abandon(thread, entry_group(point), link, limit);
		return link;
	}
	return CALL_CHAIN;
}

static __always_inline void call_fill(struct call *call, struct thread *thread,
				      const struct nest *nest, const struct point *point)
{
	call->thread_id = thread->id;
	call->nest_id = nest->id;
	call->reach = point->reach;
	call->target = point->target;
	call->caller = thread->caller;
	call->window = point->window;
	call->again = false;
	call->task = thread->task;
	if (per_cpu)
		call->cpu = bpf_get_smp_processor_id();
	if (within) {
		call->tid = bpf_get_current_pid_tgid();
		inside_enter(call->tid);
	}
	/* Last, so that little of the probe is in the call's readings. */
	thread_sample(thread);
	call->valid = thread->valid;
	for_each_metric(metric)
	{
		call->marks[metric] = (struct mark){
			.value = thread->now[metric].value,
			.off_ns = thread->now[metric].off_ns,
			.tolls = nest->metrics[metric].tolls,
			.done = nest->metrics[metric].done,
		};
	}
}

/* Returns whether it has sampled the thread. */
__noinline int call_open(struct thread *thread, const struct nest *nest, const struct point *point)
{
	struct call *call = NULL;
	struct tab *tab;
	int link;

	if (!thread || !nest || !point)
		return 0;
	tab = tab_of(point->target);
	if (!tab)
		return 0;
	link = chain_next_link(thread, point);
	if (link == NO_NEW_CALL) {
		add(&tab->repeats, 1);
		return 0;
	}
	count_run(tab, point->target);
	if (link < CALL_CHAIN)
		call = call_at(slot_claim(call_tag(thread, entry_group(point), link)));
	if (!call) {
		add(&tab->table_full, 1);
		return 0;
	}
	call_fill(call, thread, nest, point);
	if (tracing) {
		__u64 last_ns = __sync_lock_test_and_set(&tab->last_start_ns, thread->now_ns);

		call->start_ns = thread->now_ns;
		call->gap_ns = last_ns ? core_clamp(thread->now_ns - last_ns) : 0;
	}
	return 1;
}

static __always_inline enum loss metric_loss(const struct thread *thread, const struct call *call,
					     __u32 metric)
{
	bool may_multiplex = gauges[metric].may_multiplex;
	__u32 leader = gauges[metric].leader;

	if (gauges[metric].source == SOURCE_TIME)
		return LOSS_COUNT;
	if (call->thread_id != thread->id)
		return LOSS_MIGRATED;
	if (!call->valid || !thread->valid)
		return LOSS_PREEMPTED;
	if (gauges[metric].source == SOURCE_CPU_TIME)
		return LOSS_COUNT;
	if (leader >= METRIC_SLOTS ||
	    ~(call->valid & thread->valid) & (1U << metric | 1U << leader))
		return pinned && may_multiplex ? LOSS_MULTIPLEXED : LOSS_READ_FAILED;
	if (call->marks[leader].off_ns != thread->now[leader].off_ns)
		return may_multiplex ? LOSS_MULTIPLEXED : LOSS_READ_FAILED;
	return LOSS_COUNT;
}

/* Completes an outcome that has its reading and what happened inside the call. Returns its cost. */
static __always_inline __s64 outcome_settle(struct outcome *outcome, __s64 window)
{
	__s64 cost = outcome->raw - outcome->nested - window;

	outcome->cost = core_clamp(cost);
	return cost;
}

/* Works out thread->outcomes. */
__noinline int call_judge(struct thread *thread, struct nest *nest, __s32 slot)
{
	struct call *call = call_at(slot);
	__u64 same_nest;

	if (!thread || !nest || !call)
		return 0;
	/* A coroutine that has changed threads cannot tell what its callees cost. */
	same_nest = call->nest_id == nest->id ? ~0ULL : 0;
	core_opaque(same_nest);
	for_each_metric(metric)
	{
		struct outcome *outcome = &thread->outcomes[metric];
		const struct mark *mark = &call->marks[metric];
		__s64 cost;

		outcome->raw = thread->now[metric].value - mark->value;
		outcome->nested = (nest->metrics[metric].tolls - mark->tolls) >> TOLL_FRACTION_BITS;
		outcome->nested &= same_nest;
		outcome->callees = (nest->metrics[metric].done - mark->done) & same_nest;
		cost = outcome_settle(outcome, windows[call->window % TOLL_KINDS][metric]);
		outcome->loss = metric_loss(thread, call, metric);
		if (outcome->loss == LOSS_COUNT)
			nest->metrics[metric].done += (cost - outcome->callees) & same_nest;
	}
	return 0;
}

/* Fills thread->record, and returns whether it is to be sent. */
static __always_inline bool call_describe(struct thread *thread, const struct call *call)
{
	struct run_record *record = &thread->record;

	record->start_ns = call->start_ns;
	record->gap_ns = call->gap_ns;
	record->ret = thread->ret;
	record->target = call->target;
	record->valid = 0;
	for_each_metric(metric)
	{
		/* Of all losses, only LOSS_COUNT makes this negative. */
		__u32 measured = failure_bit(LOSS_COUNT - 1 - thread->outcomes[metric].loss);

		if (gauges[metric].source == SOURCE_NONE)
			continue;
		record->values[metric] = thread->outcomes[metric].cost * measured;
		record->valid |= measured << metric;
	}
	return above_metric < 0 || record->values[(__u32)above_metric % METRIC_SLOTS] > above_value;
}

/* Returns whether thread->record is to be sent. */
__noinline int call_close(struct thread *thread, struct nest *nest, const struct point *point,
			  __s32 slot)
{
	struct call *call = call_at(slot);
	bool send;

	if (!thread || !nest || !point || !call)
		return 0;
	if (point->flags & POINT_SHARED &&
	    (call->caller != thread->caller || !(call->reach >> point->bit % 64 & 1)))
		return slot_abandon(slot);
	call_judge(thread, nest, slot);
	sums_record(thread, call->target, call->cpu, point->flags & POINT_RETURNS);
	send = tracing && call_describe(thread, call);
	slot_release(slot, call);
	return send;
}

__noinline int chain_length(const struct thread *thread, __u32 group)
{
	for (__u32 link = 0; thread && link < CALL_CHAIN; link++) {
		if (slot_find(call_tag(thread, group, link)) < 0)
			return link;
	}
	return CALL_CHAIN;
}

/* The last function of a chain ends first: it is a callee of the one before it. */
static __always_inline void chain_close(void *ctx, struct thread *thread, struct nest *nest,
					const struct point *point)
{
	__u32 length = point->flags & POINT_SHARED ? chain_length(thread, point->group) : 1;

	for (__u32 i = 0; i < CALL_CHAIN && i < length; i++) {
		int slot = slot_find(call_tag(thread, point->group, length - 1 - i));

		if (call_close(thread, nest, point, slot) && tracing && !calibrating)
			core_send(ctx, &records, &thread->record);
	}
}

/* The next hit of an entry in this frame is a loop's, not a new call's. */
__noinline int chain_expect_again(const struct thread *thread, const struct point *point)
{
	for (__u32 link = 0; thread && point && link < CALL_CHAIN; link++) {
		struct call *call = call_at(slot_find(call_tag(thread, point->group, link)));

		if (!call)
			break;
		call->again = true;
	}
	return 0;
}

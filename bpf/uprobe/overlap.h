/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Gathers the evidence of span_overlap.h, and decides whether an end belongs to the open run. */
#pragma once

#include "uprobe/calls.h"

/* One span on one thread or goroutine. */
struct span_history {
	__u64 last_end; /* the point and the depth at which a run last ended */
	__u32 displaced_in_a_row;
	bool has_piled_up;
	bool had_surplus;
	bool ids_have_differed; /* so they may agree by chance */
};

struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, THREAD_LIMIT);
	__type(key, __u64);
	__type(value, struct span_history);
} span_histories SEC(".maps");

/* The set of the ids that have begun and not ended, each mixed with the key of its history. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, CALL_SLOTS);
	__type(key, __u64);
	__type(value, __u8);
} open_ids SEC(".maps");

static __always_inline __u64 history_key(const struct thread *thread, const struct point *point,
					 __u32 span)
{
	return call_tag(thread, span, 0) + point->epoch;
}

__noinline int span_note_begin(const struct thread *thread, const struct point *point)
{
	struct span_history *history;
	struct func_counts *counts;
	__u64 key;

	if (!thread || !point)
		return 0;
	key = history_key(thread, point, point->target);
	history = find_or_add(&span_histories, &key);
	counts = counts_of(point->target);
	if (!history || !counts)
		return 0;
	if (history->had_surplus)
		atomic_add(&counts->spans.resumed, 1);
	history->had_surplus = false;
	if (thread->displaces) {
		atomic_add(&counts->spans.displaced, 1);
		/* One run that never ends is taken for an error, and more for a queue. */
		if (++history->displaced_in_a_row > 1 && !(point->flags & POINT_ONE_FUNCTION))
			history->has_piled_up = true;
	}
	key += thread->span_id;
	if (thread->span_id && bpf_map_update_elem(&open_ids, &key, zeroes, BPF_NOEXIST))
		atomic_add(&counts->spans.not_ids, 1);
	return 0;
}

/* Returns whether this end may close the call in `slot`, which is negative if no run is open. */
__noinline int span_note_end(const struct thread *thread, const struct point *point, __u32 index,
			     __s32 slot)
{
	const struct call *call = call_at(slot);
	struct span_history *history;
	struct func_counts *counts;
	bool ids_agree = false;
	__u64 key, place;

	if (!thread || !point)
		return 0;
	key = history_key(thread, point, point->group);
	history = bpf_map_lookup_elem(&span_histories, &key);
	counts = counts_of(point->group);
	if (!history || !counts)
		return call != NULL;
	place = mix(thread->depth) + index;
	history->displaced_in_a_row = 0;
	if (!call) {
		/* A budget switches a span's begin off before its end. */
		if (place == history->last_end && !has_budget) {
			atomic_add(&counts->spans.surplus, 1);
			history->had_surplus = true;
		}
		return 0;
	}
	history->last_end = place;
	if (thread->span_id && call->span_id) {
		bool was_open;

		key += thread->span_id;
		was_open = !bpf_map_delete_elem(&open_ids, &key);
		if (thread->span_id != call->span_id) {
			atomic_add(was_open ? &counts->spans.crossed : &counts->spans.not_ids, 1);
			history->ids_have_differed = true;
		}
		ids_agree = !history->ids_have_differed;
	}
	if (!spans_overlap(&counts->spans) && (ids_agree || !history->has_piled_up))
		return 1;
	atomic_add(&counts->spans.unpaired, 1);
	return 0;
}

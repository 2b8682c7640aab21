/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The calls that are open, found by a 64-bit tag that stands for process, frame and function.
 *
 * This is no hash map of the kernel's, because calls that never return would fill one: each process
 * ends inside a few. Here a full set gives up the calls of threads that are gone. It also needs no
 * lock, since only the thread that runs on a stack looks for the calls on it.
 */
#pragma once

#include "uprobe/results.h"

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__type(key, __u32);
	__type(value, __u64[SLOT_WAYS]);
} tag_sets SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct call));
} calls SEC(".maps");

/* For `within`: by thread id, the number of open calls. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, __u32);
} inside SEC(".maps");

/* `link` is the call's place in a chain of tail calls. */
static __always_inline __u64 call_tag(const struct thread *thread, __u32 group, __u32 link)
{
	return mix(mix(thread->frame + (__u64)group * CALL_CHAIN + link)) | 1;
}

static __always_inline __u32 set_of(__u64 tag)
{
	return tag >> (64 - CALL_SET_BITS);
}

static __always_inline struct call *call_at(__s32 slot)
{
	return bpf_map_lookup_elem(&calls, &slot);
}

static __always_inline int slot_find(__u64 tag)
{
	return slots_find(&tag_sets, set_of(tag), tag);
}

static __always_inline void count_no_exit(const struct call *call)
{
	struct func_counts *counts = counts_of(call->target);

	if (counts)
		atomic_add(&counts->no_exit, 1);
}

/* Takes the slot from a call whose thread has ended. Returns whether it did. */
__noinline int slot_reclaim(__s32 slot)
{
	struct call *call = call_at(slot);
	struct thread *owner;
	__u64 task;

	if (!call)
		return 0;
	task = *(volatile __u64 *)&call->task;
	owner = bpf_map_lookup_elem(&threads, &task);
	if (!task || (owner && owner->id == call->thread_id) ||
	    __sync_val_compare_and_swap(&call->task, task, 0) != task)
		return 0;
	count_no_exit(call);
	return 1;
}

/* A slot that now has that tag, or NO_SLOT. */
__noinline int slot_claim(__u64 tag)
{
	int slot = slots_claim(&tag_sets, set_of(tag), tag, false);

	if (slot != NO_SLOT)
		return slot;
	repeat(way, SLOT_WAYS) {
		slot = set_of(tag) * SLOT_WAYS + way;
		if (slot_reclaim(slot)) {
			slots_retag(&tag_sets, slot, tag);
			return slot;
		}
	}
	return NO_SLOT;
}

static __always_inline void inside_enter(__u32 tid)
{
	__u32 *open = find_or_add(&inside, &tid);

	if (open)
		__sync_fetch_and_add(open, 1);
}

static __always_inline void inside_leave(__u32 tid)
{
	__u32 *open = bpf_map_lookup_elem(&inside, &tid);

	if (open && *open > 1)
		__sync_fetch_and_add(open, -1);
	else if (open)
		bpf_map_delete_elem(&inside, &tid);
}

static __always_inline void slot_release(__u32 slot, struct call *call)
{
	if (within)
		inside_leave(call->tid);
	call->task = 0;
	slots_retag(&tag_sets, slot, 0);
}

/* Gives up a call that was left by an exception or a long jump. */
__noinline int slot_abandon(__s32 slot)
{
	struct call *call = call_at(slot);

	if (call) {
		count_no_exit(call);
		slot_release(slot, call);
	}
	return 0;
}

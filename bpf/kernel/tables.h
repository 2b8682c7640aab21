/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The threads that have met a probe, and their open calls. These are arrays and no hash maps: a
 * probe may run inside the kernel's own code for locks and allocation, and must find its thread
 * before it calls anything that could be probed.
 */
#pragma once

/* The copies that run are loaded without BTF. */
#define STORE_LINKAGE static
#include "common/stack.h"
#include "common/call.h"
#include "common/copied.h"
#include "kernel_abi.h"

MAP(sites, BPF_MAP_TYPE_ARRAY, sizeof(struct kernel_site), BPF_F_MMAPABLE);
MAP(counts, BPF_MAP_TYPE_ARRAY, sizeof(struct kernel_counts), BPF_F_MMAPABLE);
/* The tag of each slot, or 0 for a free one. */
MAP(thread_tags, BPF_MAP_TYPE_ARRAY, sizeof(__u64) * SLOT_WAYS, 0);
MAP(call_tags, BPF_MAP_TYPE_ARRAY, sizeof(__u64) * SLOT_WAYS, BPF_F_MMAPABLE);
/* By slot. User space sets the sizes. */
MAP(threads, BPF_MAP_TYPE_ARRAY, sizeof(struct kernel_thread), 0);
MAP(calls, BPF_MAP_TYPE_ARRAY, sizeof(struct kernel_call), 0);
MAP(call_records, BPF_MAP_TYPE_ARRAY, sizeof(struct call_record), 0);

const volatile struct kernel_settings settings = {};

static __always_inline __u32 set_of(__u64 tag)
{
	return mix(tag) >> (64 - KERNEL_SET_BITS);
}

static __always_inline int slot_find(void *table, __u64 tag)
{
	return slots_find(table, set_of(tag), tag);
}

/*
 * The tag of a call is the address of its context, which lies on the stack and is the same at both
 * ends. A call that has the tag already has missed its exit.
 */
static __always_inline int slot_find_or_claim(void *table, __u64 tag)
{
	int slot = slot_find(table, tag);

	return slot == NO_SLOT ? slots_claim(table, set_of(tag), tag, true) : slot;
}

static __always_inline struct kernel_thread *thread_find(__u64 task)
{
	return element(&threads, slot_find(&thread_tags, task));
}

static __always_inline struct kernel_thread *thread_find_or_add(__u64 task)
{
	return element(&threads, slot_find_or_claim(&thread_tags, task));
}

static __always_inline void thread_forget(__u64 task)
{
	__u32 slot = slot_find(&thread_tags, task);
	struct kernel_thread *thread = element(&threads, slot);

	if (!thread)
		return;
	/* The rest is only ever compared with its own earlier values. */
	thread->busy = thread->open = thread->is_known = thread->birth = 0;
	slots_retag(&thread_tags, slot, 0);
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* For fentry and fexit programs of which each target gets a copy; see enum fentry_patch. */
#pragma once

#include "common/task.h"
#include "fentry_abi.h"

/* 2^32 divided by the golden ratio: its multiples spread evenly over traffic of any period. */
#define GOLDEN 0x9e3779b9U

#define PATCHED(which)                                                                 \
	({                                                                             \
		__u64 constant;                                                        \
		asm("%0 = %1 ll" : "=r"(constant) : "i"(FENTRY_PATCH_MARK + (which))); \
		constant;                                                              \
	})

#define MAP(name, map_type, size, flags)  \
	struct {                          \
		__uint(type, map_type);   \
		__uint(key_size, 4);      \
		__uint(value_size, size); \
		__uint(max_entries, 1);   \
		__uint(map_flags, flags); \
	} name SEC(".maps")

static __always_inline bool in_interrupt(void)
{
	const char *holder;

	/* The second test hides the rest from the verifier in the copy that is not patched. */
	if (!store_settings.task.interrupt_mask || PATCHED(PATCH_SITE) >= FENTRY_PATCH_MARK)
		return false;
	if (store_settings.task.preempt_btf_id)
		holder = bpf_this_cpu_ptr((const void *)PATCHED(PATCH_PREEMPT_COUNT));
	else
		holder = (const char *)bpf_get_current_task_btf();
	return *(const __u32 *)(holder + store_settings.task.preempt_offset) &
	       store_settings.task.interrupt_mask;
}

/*
 * The trip through memory makes the verifier forget what it knew of a value, or it would check the
 * rest once for each. It also allows no arithmetic on an address until that has been there.
 */
static __always_inline __u64 forget(__u64 value, volatile __u64 *scratch)
{
	*scratch = value;
	return *scratch;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A set-associative table: an array map of sets, each with the tags of SLOT_WAYS slots, and 0 for a
 * free one. What a slot holds is in another array. It needs no lock and allocates nothing.
 */
#pragma once

#include "common/core.h"
#include "level_abi.h"

/* It is in no array. */
#define NO_SLOT (-1)

/* The slot with that tag, or NO_SLOT. */
static __always_inline int slots_find(void *table, __u32 set, __u64 tag)
{
	__u64 *tags = element(table, set);

	if (!tags)
		return NO_SLOT;
	repeat(way, SLOT_WAYS) {
		if (tags[way] == tag)
			return set * SLOT_WAYS + way;
	}
	return NO_SLOT;
}

/*
 * A slot that now has that tag, or NO_SLOT. With `is_interruptible`, an interrupt may have claimed
 * one for the same tag since slots_find().
 */
static __always_inline int slots_claim(void *table, __u32 set, __u64 tag, bool is_interruptible)
{
	__u64 *tags = element(table, set);

	if (!tags)
		return NO_SLOT;
	repeat(way, SLOT_WAYS) {
		__u64 held = tags[way] ?: __sync_val_compare_and_swap(&tags[way], 0, tag);

		if (!held || (is_interruptible && held == tag))
			return set * SLOT_WAYS + way;
	}
	return NO_SLOT;
}

/* Gives a slot that the caller owns another tag, or with 0 releases it. */
static __always_inline void slots_retag(void *table, __u32 slot, __u64 tag)
{
	__u64 *tags = element(table, slot / SLOT_WAYS);

	/* The exchange is a barrier: the next owner must not overtake our last use of the slot. */
	if (tags)
		__sync_lock_test_and_set(&tags[slot % SLOT_WAYS], tag);
}

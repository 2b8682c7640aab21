/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Where a program's counters go. A counter needs one register. A block that has none free gets its
 * count from its neighbours', since as many runs leave a block as enter it. Failing that, a
 * register is saved on the stack.
 */
#pragma once

#include "target/prog/flow.h"

struct block_counter {
	__u32 block;
	__u32 at; /* it goes in front of this slot */
	__u8 reg;
	__s16 spill; /* where on the stack the register is saved; 0 if it is free */
};

/* One count that follows from others. */
struct derivation {
	__u32 block; /* whose runs are those of its edges */
	bool incoming; /* the edges into it, or those out of it */
	__u32 unknown; /* which of these counts it gives: an index as for placement_derive() */
};

struct placement {
	VEC(struct block_counter) counters; /* in the order of their slots */
	VEC(struct derivation) derivations;
};

/*
 * `stack_bytes` has, for each function, at least the stack that it uses. Returns the first slot of
 * a block that cannot be counted, or -1 if all can.
 */
__s64 placement_find(const struct flow *flow, const __u32 *stack_bytes,
		     struct placement *placement);
/*
 * `counts` has one for each block, and then one for each flow_edge(). Given those of the blocks
 * with counters, this fills in the other blocks'. Each is a sum or a difference, so the results for
 * parts of the counters add up to that for all.
 */
void placement_derive(const struct placement *placement, const struct flow *flow, __u64 *counts);
void placement_clear(struct placement *placement);

static inline size_t placement_count_size(const struct flow *flow)
{
	return 3 * flow->blocks.count;
}

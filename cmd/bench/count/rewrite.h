/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A copy of a program with counters in it. They are the 8-byte cells of an array map's only value.
 *
 * A counter has just one register, which must hold its cell's address. So it adds that address to
 * the cell in place of a 1, and cell_runs() divides it out again. The program begins by storing the
 * address of cell 0 there, and counter N has cell N + 1. The last cell counts the runs, since a
 * loop may lead back to the first block.
 */
#pragma once

#include "bench/count/placement.h"

/* A program that is near a limit of the kernel's takes its counters a part at a time. */
struct rewrite_part {
	__u32 index;
	__u32 count;
	bool long_jumps; /* it may use the jump with a 32-bit distance, which came with Linux 6.6 */
};

struct rewritten {
	VEC(struct bpf_insn) insns;
	__u32 *moved_to; /* by the slot in the original */
};

/*
 * `insns` are those of `flow`, or the same code for other maps. False if a jump no longer reaches
 * its target. Clear `out` either way.
 */
bool rewrite_program(const struct flow *flow, const struct placement *placement,
		     const struct bpf_insn *insns, struct rewrite_part part, int map_fd,
		     struct rewritten *out);
void rewritten_clear(struct rewritten *rewritten);

/* How often `address` was added to make `sum`, which has wrapped around. */
__u64 cell_runs(__u64 address, __u64 sum);

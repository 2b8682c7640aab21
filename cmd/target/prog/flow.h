/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The basic blocks of a linked BPF program, and the registers that are in use at each instruction.
 */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>

#include "base/vec.h"

/* A set of registers has bit N for rN. These are the ones that a program may write. */
#define REGS_WRITABLE 0x3ff

/* Places are counted in slots of 8 bytes. A load of a 64-bit constant takes two. */
struct flow_block {
	__u32 first;
	__u32 end;
	__u32 func;
	__u32 instructions;
	__u32 helper_calls;
	__u32 next[2]; /* the blocks that can follow it */
	__u32 next_count;
	bool may_leave; /* a run can end in it although a block follows, as with a tail call */
	VEC(__u32) edges_in; /* see flow_edge() */
};

struct flow_func {
	__u32 first;
	__u32 end;
};

/* The registers just before one instruction. */
struct flow_regs {
	__u16 maybe_set; /* on some path to it */
	__u16 surely_set; /* on every path */
	__u16 live; /* some path from it reads them before it writes them */
};

struct flow {
	const struct bpf_insn *insns; /* borrowed */
	__u32 slots;
	VEC(struct flow_block) blocks;
	VEC(struct flow_func) funcs; /* the first is the entry */
	__u32 *block_at; /* by slot */
	struct flow_regs *regs; /* by slot */
};

/* False if it has a jump that cannot be followed. Clear `flow` either way. */
bool flow_read(const struct bpf_insn *insns, __u32 slots, struct flow *flow);
void flow_clear(struct flow *flow);

/* A number for the way from a block to next[which], below twice the number of blocks. */
static inline __u32 flow_edge(__u32 block, __u32 which)
{
	return 2 * block + which;
}

/* The registers that code in front of that instruction may overwrite. */
static inline unsigned int flow_free_regs(const struct flow *flow, __u32 at)
{
	return ~(flow->regs[at].live & flow->regs[at].maybe_set) & REGS_WRITABLE;
}

static inline __u32 insn_slots(const struct bpf_insn *insn)
{
	return insn->code == (BPF_LD | BPF_IMM | BPF_DW) ? 2 : 1;
}

/* The registers that may hold something else after it. */
unsigned int insn_changed_regs(const struct bpf_insn *insn);
/* Whether it calls a helper or a function of the kernel. */
bool insn_calls_kernel(const struct bpf_insn *insn);
/* Whether it calls a function of the program, or takes the address of one. */
bool insn_names_func(const struct bpf_insn *insn);
/* Whether it is a jump within its function, with or without a condition. */
bool insn_is_jump(const struct bpf_insn *insn);
/* The slot that one of the last two kinds refers to, for the instruction in slot `at`. */
__s64 insn_target(const struct bpf_insn *insn, __u32 at);

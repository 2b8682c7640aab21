/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A program's JIT code, and the little that has to be decoded in it. Nothing is logged. */
#pragma once

#include "target/prog/prog.h"

/* What the kernel hides is empty. */
struct prog_code {
	struct bpf_insn *insns;
	__u32 slots;
	__u8 *jit; /* of its functions, one after another */
	__u32 jit_bytes;
};

struct jit_call {
	__u64 target;
	__u64 next; /* the return address */
};

struct jit_calls {
	struct jit_call *items;
	size_t count;
	size_t room;
};

void prog_code_read(const struct prog *prog, struct prog_code *code);
void prog_code_clear(struct prog_code *code);

/* Adds the calls of fixed addresses. On x86-64, also bytes of other instructions that look so. */
void jit_find_calls(const __u8 *jit, size_t size, __u64 address, struct jit_calls *calls);
/* The offset at which a tail call enters, which every other run passes too; 0 if unknown. */
size_t jit_find_tail_entry(const __u8 *jit, size_t size);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One machine instruction: where control goes after it, and whether the kernel can probe it. */
#pragma once

#include "target/func/func.h"

#define NO_REGISTER (-1)
#define INSN_MAX_BYTES 15
#define X86_SHORT_JUMP_BYTES 2

enum flow {
	FLOW_NEXT,
	FLOW_CALL,
	FLOW_BRANCH, /* conditional, to `target` */
	FLOW_JUMP, /* to `target` */
	FLOW_INDIRECT, /* a jump through a register or memory */
	FLOW_RET,
	FLOW_STOP, /* a trap */
};

/* How an instruction uses the address in its `ref`. */
enum ref_kind {
	REF_NONE,
	REF_ADDRESS, /* takes it */
	REF_CONSTANT, /* holds it as a number, which is an address only in a fixed-address file */
	REF_LOAD, /* reads or writes there */
	REF_TABLE, /* reads an array of pointers there */
};

enum stack_change {
	STACK_UNCHANGED,
	STACK_GROWS,
	STACK_MAY_SHRINK,
};

struct insn {
	__u64 address;
	__u64 target; /* of a direct branch or call; else 0 */
	__u64 ref; /* also the page of an adrp, with REF_NONE */
	enum flow flow;
	enum ref_kind ref_kind;
	enum insn_class insn_class;
	enum stack_change stack_change;
	unsigned int length;
	unsigned int literal_size; /* arm64: the bytes of data that it reads at `ref` */
	__u8 operands_at; /* x86-64: the index of the byte after the opcode */
	bool rip_relative; /* x86-64: `ref` is given by the four bytes after the next */
	bool bound; /* it works only at its own address, as a system call does */
	bool may_fault; /* it divides, or uses memory other than the stack and the file's own */
	bool computed; /* an indirect jump to a sum of registers, or one marked as a switch's */
	bool vector; /* VEX, EVEX or XOP */
	bool refused; /* the kernel does not probe it, or would get it wrong */
	bool locked; /* a branch may skip its first byte */
	bool padding;
	bool landing_pad; /* endbr64, bti, paciasp or pacibsp, which an indirect branch must find */
	bool push;
	bool odd; /* not found in programs, so more likely data */
};

/* Whether the instruction that follows it can be the next to run in this frame. */
static inline bool insn_continues(const struct insn *insn)
{
	return insn->flow == FLOW_NEXT || insn->flow == FLOW_CALL || insn->flow == FLOW_BRANCH;
}

/* What the instructions just decoded have left in registers. Zero it at a function's start. */
struct registers {
	__u32 sums; /* bit n: register n was last set by adding two registers */
	__u64 pages[32]; /* arm64: the result of an adrp plus one, or 0 */
};

struct code {
	const __u8 *bytes;
	size_t size;
	__u64 address;
};

struct x86_decoder;

struct x86_decoder *x86_decoder_new(void);
void x86_decoder_free(struct x86_decoder *decoder);
DEFINE_CLEANUP(struct x86_decoder *, x86_decoder_free)

/* These decode the instruction at the start of `code`. False if there is none. */
bool x86_decode(struct x86_decoder *decoder, struct code code, struct registers *registers,
		struct insn *insn);
bool arm64_decode(struct code code, struct registers *registers, struct insn *insn);

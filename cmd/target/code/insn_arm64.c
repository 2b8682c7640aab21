// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * arm64. Every instruction is one word, and the few that matter here are told by a mask. Capstone 4
 * would stop at atomics, SVE, memory tags and pointer authentication, which real libraries use.
 */
#include "target/code/insn.h"

#define NOP 0xd503201f

struct pattern {
	__u32 mask;
	__u32 value;
};

static bool is(__u32 word, __u32 mask, __u32 value)
{
	return (word & mask) == value;
}

static __u64 signed_field(__u32 word, unsigned int low, unsigned int width)
{
	__u64 sign = 1ULL << (width - 1);

	return ((word >> low & (2 * sign - 1)) ^ sign) - sign;
}

static unsigned int first_source(__u32 word)
{
	return word >> 5 & 31;
}

/* What arm_probe_decode_insn() neither steps nor simulates, besides the branches. */
static bool is_refused(__u32 word)
{
	static const struct pattern steppable_hints[] = {
		{ 0xffffffff, NOP },	    { 0xffffff3f, 0xd503241f }, /* bti */
		{ 0xffffff9f, 0xd503231f }, /* paciaz, paciasp, pacibz, pacibsp */
		{ 0xffffffbf, 0xd503211f }, /* pacia1716, pacib1716 */
		{ 0xffffffff, 0xd50320ff }, /* xpaclri */
	};
	static const struct pattern refused[] = {
		{ 0xfffff01f, 0xd503201f }, /* other hints */
		{ 0xff000000, 0xd4000000 }, /* svc and other exceptions */
		{ 0xfff8f01f, 0xd500401f }, /* msr, immediate */
		{ 0xfff00000, 0xd5100000 }, /* msr, register */
		{ 0x3f800000, 0x08000000 }, /* exclusive loads and stores */
		{ 0x3b200c00, 0x19000400 }, /* cpy and set */
		{ 0xff000000, 0xd8000000 }, /* prfm of a literal */
		{ 0x3f000000, 0x1c000000 }, /* vector load of a literal */
	};

	for (size_t i = 0; i < ARRAY_SIZE(steppable_hints); i++) {
		if (is(word, steppable_hints[i].mask, steppable_hints[i].value))
			return false;
	}
	for (size_t i = 0; i < ARRAY_SIZE(refused); i++) {
		if (is(word, refused[i].mask, refused[i].value))
			return true;
	}
	return false;
}

static bool decode_direct_branch(__u32 word, struct insn *insn)
{
	unsigned int low = 5;
	unsigned int width = 19;

	if (is(word, 0x7c000000, 0x14000000)) { /* b, bl */
		insn->flow = word >> 31 ? FLOW_CALL : FLOW_JUMP;
		low = 0;
		width = 26;
	} else if (is(word, 0xff000000, 0x54000000)) { /* b.cond, bc.cond */
		insn->flow = FLOW_BRANCH;
		insn->refused = word & 0x10;
	} else if (is(word, 0x7c000000, 0x34000000)) { /* cbz, cbnz, tbz, tbnz */
		insn->flow = FLOW_BRANCH;
		width = word & 1U << 25 ? 14 : 19;
	} else {
		return false;
	}
	insn->target = insn->address + 4 * signed_field(word, low, width);
	insn->insn_class = INSN_EMULATED;
	return true;
}

static bool decode_register_branch(__u32 word, const struct registers *registers, struct insn *insn)
{
	static const enum flow flows[] = { FLOW_INDIRECT, FLOW_CALL, FLOW_RET };
	unsigned int operation = word >> 21 & 7;

	if (!is(word, 0xfe1f0000, 0xd61f0000))
		return false;
	insn->flow = operation < ARRAY_SIZE(flows) ? flows[operation] : FLOW_STOP;
	insn->insn_class = insn->flow == FLOW_RET ? INSN_RET : INSN_EMULATED;
	insn->computed = registers->sums >> first_source(word) & 1;
	/* The kernel simulates none of the forms that authenticate the address. */
	insn->refused = insn->flow == FLOW_STOP || word & 0x0100fc1f;
	return true;
}

/* Returns what to keep in `pages` for the instruction's register. Page 0 is a page too. */
static __u64 decode_reference(__u32 word, const struct registers *registers, struct insn *insn)
{
	__u64 page = registers->pages[first_source(word)];
	__u64 immediate = word >> 10 & 0xfff;

	if (is(word, 0x1f000000, 0x10000000)) { /* adr, adrp */
		__u64 distance = signed_field(word, 5, 19) * 4 + (word >> 29 & 3);

		insn->insn_class = INSN_EMULATED;
		if (word >> 31) {
			insn->ref = (insn->address & ~0xfffULL) + (distance << 12);
			return insn->ref + 1;
		}
		insn->ref_kind = REF_ADDRESS;
		insn->ref = insn->address + distance;
	} else if (is(word, 0x3b000000, 0x18000000)) { /* ldr of a literal */
		unsigned int size = word >> 30;

		insn->insn_class = INSN_EMULATED;
		insn->ref_kind = REF_LOAD;
		insn->ref = insn->address + 4 * signed_field(word, 5, 19);
		insn->literal_size = word & 1U << 26 ? 4U << size : 4U << (size == 1);
	} else if (page && is(word, 0xffc00000, 0x91000000)) { /* add */
		insn->ref_kind = REF_ADDRESS;
		insn->ref = page - 1 + immediate;
	} else if (page && is(word, 0xffc00000, 0xf9400000)) { /* ldr */
		insn->ref_kind = REF_LOAD;
		insn->ref = page - 1 + 8 * immediate;
	}
	return 0;
}

static bool writes_register(__u32 word)
{
	bool arithmetic = is(word, 0x1c000000, 0x10000000) || is(word, 0x0e000000, 0x0a000000);
	bool conditional_compare = is(word, 0x1fe00000, 0x1a400000);
	bool load = is(word, 0x0e400000, 0x08400000) || is(word, 0x3e800000, 0x38800000);

	return (arithmetic && !conditional_compare) || load;
}

static enum stack_change stack_change_of(__u32 word)
{
	if (is(word, 0xff8003ff, 0xd10003ff) || /* sub sp, sp, #n */
	    is(word, 0x3bc003e0, 0x298003e0) || /* stp to [sp, #n]! */
	    is(word, 0x3be00fe0, 0x38000fe0)) /* str to [sp, #n]! */
		return STACK_GROWS;
	if (is(word, 0xbf80001f, 0x9100001f) || /* mov, add or sub of a constant, to sp */
	    is(word, 0xffe0001f, 0x8b20001f) || /* add of a register, to sp */
	    is(word, 0x3bc003e0, 0x28c003e0) || /* ldp from [sp], #n */
	    is(word, 0x3be00fe0, 0x384007e0)) /* ldr from [sp], #n */
		return STACK_MAY_SHRINK;
	return STACK_UNCHANGED;
}

bool arm64_decode(struct code code, struct registers *registers, struct insn *insn)
{
	__u32 word;
	__u64 page;

	if (code.size < sizeof(word) || code.address % sizeof(word))
		return false;
	memcpy(&word, code.bytes, sizeof(word));
	*insn = (struct insn){ .address = code.address, .length = sizeof(word) };
	if (decode_direct_branch(word, insn) || decode_register_branch(word, registers, insn))
		return true;

	insn->refused = is_refused(word);
	insn->stack_change = stack_change_of(word);
	insn->bound = is(word, 0xff000000, 0xd4000000) || /* svc and other exceptions */
		      is(word, 0x3b200c00, 0x19000400); /* cpy and set, which the kernel rewinds */
	insn->landing_pad = is(word, 0xffffff3f, 0xd503241f) || is(word, 0xffffffbf, 0xd503233f);
	insn->may_fault = is(word, 0x0a000000, 0x08000000) && !is(word, 0x3b000000, 0x18000000) &&
			  first_source(word) != 31;
	if (word == NOP) {
		insn->insn_class = INSN_NOP;
		insn->padding = true;
	} else if (is(word, 0xffff0000, 0) || is(word, 0xffe0001f, 0xd4200000)) { /* udf, brk */
		insn->flow = FLOW_STOP;
		insn->refused = true;
	}
	page = decode_reference(word, registers, insn);
	if (writes_register(word)) {
		unsigned int reg = word & 31;

		registers->pages[reg] = reg == 31 ? 0 : page;
		registers->sums &= ~(1U << reg);
		registers->sums |= (__u32)is(word, 0xff000000, 0x8b000000) << reg;
	}
	return true;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/patch/assembler.h"

#define SCRATCH 16
#define LINK 30
#define ZERO 31
#define SAVE_SCRATCH 0xa9bf7bf0 /* stp x16, x30, [sp, #-16]! */
#define RESTORE_SCRATCH 0xa8c17bf0 /* ldp x16, x30, [sp], #16 */

static void put(struct assembly *out, __u32 word)
{
	assembly_put(out, &word, sizeof(word));
}

static __u32 word_of(const struct moved_insn *moved)
{
	__u32 word;

	memcpy(&word, moved->bytes, sizeof(word));
	return word;
}

static __u32 words_to(struct assembly *out, __u64 to, unsigned int bits)
{
	return assembly_field(out, (__s64)(to - assembly_here(out)) / 4, bits);
}

static void jump(struct assembly *out, __u64 to)
{
	put(out, 0x14000000 | words_to(out, to, 26));
}

static void enter(struct assembly *out, const struct insn *first, __u64 to)
{
	(void)first;
	jump(out, to);
}

static void call_stub(struct assembly *out, const struct insn *before, unsigned int pushed,
		      __u32 cookie, __u64 stub)
{
	(void)before, (void)pushed;
	put(out, SAVE_SCRATCH);
	put(out, 0x52800000 | (cookie & 0xffff) << 5 | SCRATCH); /* movz */
	if (cookie >> 16)
		put(out, 0x72a00000 | cookie >> 16 << 5 | SCRATCH); /* movk */
	put(out, 0x94000000 | words_to(out, stub, 26)); /* bl */
	put(out, RESTORE_SCRATCH);
}

static void load_page(struct assembly *out, unsigned int reg, __u64 address)
{
	__u32 pages =
		assembly_field(out, (__s64)((address >> 12) - (assembly_here(out) >> 12)), 21);

	put(out, 0x90000000 | (pages & 3) << 29 | pages >> 2 << 5 | reg); /* adrp */
}

static void load_address(struct assembly *out, unsigned int reg, __u64 address)
{
	/* To add, that number would mean the stack pointer. */
	if (reg == ZERO)
		return;
	load_page(out, reg, address);
	put(out, 0x91000000 | (address & 0xfff) << 10 | reg << 5 | reg); /* add */
}

static void load_literal(struct assembly *out, __u32 word, __u64 address)
{
	static const __u32 general[] = { 0xb9400000, 0xf9400000, 0xb9800000 }; /* w, x, ldrsw */
	static const __u32 vector[] = { 0xbd400000, 0xfd400000, 0x3dc00000 }; /* s, d, q */
	unsigned int kind = word >> 30;
	unsigned int reg = word & 31;

	if (kind == ARRAY_SIZE(general)) /* prfm */
		return;
	if (word & 1U << 26) {
		put(out, SAVE_SCRATCH);
		load_address(out, SCRATCH, address);
		put(out, vector[kind] | SCRATCH << 5 | reg);
		put(out, RESTORE_SCRATCH);
	} else if (reg != ZERO) {
		load_address(out, reg, address);
		put(out, general[kind] | reg << 5 | reg);
	}
}

static void branch_unless(struct assembly *out, const struct moved_insn *moved, __u64 to)
{
	__u32 word = word_of(moved);
	bool on_flags = word >> 24 == 0x54;
	unsigned int bits = !on_flags && word & 1U << 25 ? 14 : 19;

	/* The last two conditions both mean "always". */
	if (on_flags && (word & 14) == 14)
		return;
	word &= ~(((1U << bits) - 1) << 5);
	put(out, (word ^ (on_flags ? 1 : 1U << 24)) | words_to(out, to, bits) << 5);
}

static void move(struct assembly *out, const struct moved_insn *moved, __u64 bias, __u64 to)
{
	const struct insn *insn = &moved->insn;
	__u32 word = word_of(moved);

	if (insn->flow == FLOW_BRANCH) {
		branch_unless(out, moved, assembly_here(out) + 2 * sizeof(word));
		jump(out, to);
	} else if (insn->flow == FLOW_JUMP) {
		jump(out, to);
	} else if (insn->flow == FLOW_CALL) {
		load_address(out, LINK, insn->address + sizeof(word) + bias);
		jump(out, to);
	} else if (insn->literal_size) {
		load_literal(out, word, insn->ref + bias);
	} else if ((word & 0x9f000000) == 0x10000000) { /* adr */
		load_address(out, word & 31, insn->ref + bias);
	} else if ((word & 0x9f000000) == 0x90000000) { /* adrp */
		load_page(out, word & 31, insn->ref + bias);
	} else {
		put(out, word);
	}
}

const struct assembler arm64_assembler = { jump, enter, call_stub, move, branch_unless };

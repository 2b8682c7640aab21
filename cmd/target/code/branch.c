// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/branch.h"

/* On both architectures conditions come in pairs, and the lowest bit picks the opposite one. */
static bool x86_holds(unsigned int condition, unsigned int flags)
{
	bool less = !(flags & X86_SIGN) != !(flags & X86_OVERFLOW);
	const bool pairs[] = {
		flags & X86_OVERFLOW, /* jo */
		flags & X86_CARRY, /* jb */
		flags & X86_ZERO, /* je */
		flags & (X86_CARRY | X86_ZERO), /* jbe */
		flags & X86_SIGN, /* js */
		flags & X86_PARITY, /* jp */
		less, /* jl */
		less || flags & X86_ZERO, /* jle */
	};

	return pairs[condition / 2] != condition % 2;
}

static bool arm64_holds(unsigned int condition, unsigned int flags)
{
	bool not_less = !(flags & ARM64_NEGATIVE) == !(flags & ARM64_OVERFLOW);
	const bool pairs[] = {
		flags & ARM64_ZERO, /* eq */
		flags & ARM64_CARRY, /* cs */
		flags & ARM64_NEGATIVE, /* mi */
		flags & ARM64_OVERFLOW, /* vs */
		flags & ARM64_CARRY && !(flags & ARM64_ZERO), /* hi */
		not_less, /* ge */
		not_less && !(flags & ARM64_ZERO), /* gt */
	};

	/* The last pair means "always", both ways. */
	return condition / 2 == ARRAY_SIZE(pairs) || pairs[condition / 2] != condition % 2;
}

static struct branch_test test_of_flags(bool (*holds)(unsigned int, unsigned int),
					unsigned int condition)
{
	struct branch_test test = {};

	for (unsigned int flags = 0; flags < 32; flags++)
		test.taken |= (__u32)holds(condition, flags) << flags;
	return test;
}

/* Prefixes come first, so the opcode is found from the end, before a distance of 4 bytes or 1. */
bool x86_branch_test(struct code code, struct branch_test *test)
{
	const __u8 *end = code.bytes + code.size;
	bool is_near = code.size >= 6 && end[-6] == 0x0f;
	__u8 opcode = is_near ? end[-5] : end[-2];

	*test = test_of_flags(x86_holds, opcode & 15);
	return (opcode & 0xf0) == (is_near ? 0x80 : 0x70);
}

bool arm64_branch_test(struct code code, struct branch_test *test)
{
	__u32 word;

	memcpy(&word, code.bytes, sizeof(word));
	if (word >> 24 == 0x54) { /* b.cond */
		*test = test_of_flags(arm64_holds, word & 15);
		return true;
	}
	*test = (struct branch_test){ .reg = word & 31, .taken = word & 1U << 24 ? 2 : ~2U };
	if (word & 1U << 25) /* tbz, tbnz */
		test->mask = 1ULL << ((word >> 31) << 5 | (word >> 19 & 31));
	else /* cbz, cbnz */
		test->mask = word >> 31 ? ~0ULL : ~0U;
	return true;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Whether a conditional jump is about to be taken. A probe on one fires either way, so where the
 * jump leaves the function, the probe has to work that out. Both sides compile this file.
 */
#pragma once

#include <linux/types.h>

/* The processor's state gives an index, and that bit of `taken` is the answer. */
struct branch_test {
	__u64 mask; /* arm64's cbz and tbz: the index is whether `reg` has any of these bits */
	__u32 taken;
	__u32 reg;
};

/* Without a mask, the index is made of the condition flags. */
enum x86_flag {
	X86_CARRY = 1,
	X86_PARITY = 2,
	X86_ZERO = 4,
	X86_SIGN = 8,
	X86_OVERFLOW = 16,
};

enum arm64_flag {
	ARM64_OVERFLOW = 1,
	ARM64_CARRY = 2,
	ARM64_ZERO = 4,
	ARM64_NEGATIVE = 8,
};

static inline __attribute__((always_inline)) __u32 x86_flags_index(__u64 eflags)
{
	return (eflags & X86_CARRY) | (eflags >> 1 & X86_PARITY) |
	       (eflags >> 4 & (X86_ZERO | X86_SIGN)) | (eflags >> 7 & X86_OVERFLOW);
}

static inline __attribute__((always_inline)) __u32 arm64_flags_index(__u64 pstate)
{
	return pstate >> 28 & 15;
}

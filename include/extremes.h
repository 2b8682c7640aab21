/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A minimum or a maximum that several CPUs keep at once. Both sides compile this file. */
#pragma once

#include <linux/types.h>

#define KEEP_MAX 0ULL
#define KEEP_MIN (~0ULL)

/*
 * BPF allows no endless loop. An attempt fails only if another CPU has just set a record that is
 * short of `value`, and N CPUs that arrive together set about ln(N) of those.
 */
#define KEEP_ATTEMPTS 32

/* `which` is KEEP_MAX or KEEP_MIN. Inverting both sides turns the one into the other. */
static inline __attribute__((always_inline)) void keep_extreme(__u64 *kept, __u64 value,
							       __u64 which)
{
	/* The next look tells whether an attempt worked, which halves the verifier's branches. */
#pragma GCC unroll 32
	for (int attempt = 0; attempt < KEEP_ATTEMPTS; attempt++) {
		__u64 seen = *(volatile __u64 *)kept;

		if ((seen ^ which) >= (value ^ which))
			return;
		(void)__sync_val_compare_and_swap(kept, seen, value);
	}
}

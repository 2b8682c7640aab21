/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A seeded generator, so that a property test that fails does so every time. */
#pragma once

#include <linux/types.h>

static inline __u64 random_next(__u64 *state)
{
	*state = *state * 6364136223846793005ULL + 1442695040888963407ULL;
	return *state ^ *state >> 29;
}

/* Small numbers are as likely as large ones. */
static inline __u64 random_bits(__u64 *state, unsigned int most)
{
	unsigned int bits = 1 + (random_next(state) >> 32) % most;

	return random_next(state) >> (64 - bits);
}

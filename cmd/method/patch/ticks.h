/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The processor's counter, which the hook reads, set against CLOCK_MONOTONIC. */
#pragma once

#include <linux/types.h>

#include "base/vec.h"

struct tick_pair {
	__u64 tick;
	__u64 ns;
};

struct ticks {
	double ns_per_tick;
	VEC(struct tick_pair) pairs; /* in order */
};

/* Why the hook cannot run on this machine, or cannot read a clock there; or NULL. */
const char *ticks_machine_refusal(bool reads_clock);
__u64 ticks_now(void);
/* Measures the rate, which takes a millisecond. */
void ticks_open(struct ticks *ticks);
/* Reads both clocks, so that every earlier tick has a time that later readings leave as it is. */
void ticks_pair(struct ticks *ticks);
__u64 ticks_to_time(const struct ticks *ticks, __u64 tick);
void ticks_clear(struct ticks *ticks);

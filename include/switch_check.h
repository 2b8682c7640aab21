/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The scheduler's tracepoint can miss a context switch, after which a thread's readings jump by a
 * whole counter. So each event checks where the thread was believed to be. A call during which
 * `missed` changed has no readings of its thread.
 */
#pragma once

#include <linux/types.h>

#define OFF_CPU 0U
#define ON_CPU(cpu) ((cpu) + 1U)

struct switch_check {
	__u32 place; /* OFF_CPU or ON_CPU() */
	__u32 missed;
};

/* An event that takes the thread from one place to another. For a probe's hit they are the same. */
static inline __attribute__((always_inline)) void switch_check_move(struct switch_check *check,
								    __u32 from, __u32 to)
{
	if (check->place != from)
		check->missed++;
	check->place = to;
}

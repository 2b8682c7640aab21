/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel pauses an event that has taken too many samples since the CPU's last tick, until the
 * next one. An idle CPU has no ticks, so cpu-clock is paused there however low its rate is, and
 * short work that wakes the CPU goes unseen. Such pauses are ended; others are only noticed.
 */
#pragma once

#include "perf/ring.h"

struct pauses {
	__u64 clock_rate; /* samples a second, for cpu-clock; 0 for any other event */
	bool matter; /* enough has been missed to tell the user */
};

/* Half the kernel's limit on samples a second, which it lowers by itself where they take long. */
__u64 pauses_safe_rate(void);
/* The length of the kernel's tick, and so how often pauses_end() is due. */
__u64 pauses_tick_ns(void);

/* Call it after rings_drain(). If it returns true, drain again to learn how long they were. */
bool pauses_end(struct pauses *pauses, struct rings *rings);
/* Judges the pauses that have ended since the previous call, which was `span_ns` ago. */
void pauses_settle(struct pauses *pauses, struct rings *rings, __u64 span_ns);

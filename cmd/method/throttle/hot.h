/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Without `every` and `budget`, a unit whose probes would take much of a CPU has one run in N
 * measured. Its probes stay on, so every run is counted.
 */
#pragma once

#include "method/throttle/throttle.h"

/* On one that is all zeroes, the functions after hot_open() do nothing. */
struct hot {
	struct method *method;
	const struct throttle_ops *ops;
	int timer_fd;
	__u64 looked_ns;
};

/* The method's `fd` must be a set of waits. */
int hot_open(struct hot *self, struct method *method, const struct throttle_ops *ops);
/* Call it whenever targets begin to count. */
void hot_start(struct hot *self);
void hot_service(struct hot *self);
void hot_clear(struct hot *self);

/*
 * The N for a unit that has had `rate` runs in a nanosecond for the last `passed_ns`. `calm_ns`
 * keeps how long it has not needed its present one, `every`.
 */
__u32 hot_every(__u32 every, const struct price *price, double rate, __u64 passed_ns,
		__u64 *calm_ns);

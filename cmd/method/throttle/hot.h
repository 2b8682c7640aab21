/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Without `every` and `budget`, a unit whose probes would take much of a CPU has one run in N
 * measured. Its probes stay on, so every run is counted.
 */
#pragma once

#include "base/clock.h"
#include "method/throttle/shares.h"

/* Of one CPU: what the probes may take with every run measured. */
#define HOT_LOAD 0.05

/*
 * The N for a unit that has had `rate` runs in a nanosecond for the last `passed_ns`. `calm_ns`
 * keeps how long it has not needed its present one, `every`.
 */
__u32 hot_every(__u32 every, const struct price *price, double rate, __u64 passed_ns,
		__u64 *calm_ns);

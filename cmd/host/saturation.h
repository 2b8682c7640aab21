/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which CPUs have no time to spare. Nothing is logged. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "base/vec.h"

struct cpu_ticks {
	__u64 idle;
	__u64 all;
	bool saturated;
};

/* All zeroes is one that knows nothing yet. */
struct saturation {
	VEC(struct cpu_ticks) cpus; /* by number */
	__u64 read_ns;
};

/*
 * Goes by the time since an earlier call. The first call gives false, and so does an unknown CPU.
 */
bool cpu_is_saturated(struct saturation *saturation, size_t cpu);
void saturation_clear(struct saturation *saturation);

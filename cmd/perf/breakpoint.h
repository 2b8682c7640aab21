/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A hardware breakpoint on kernel code, on every CPU, that only counts. Nothing is logged. */
#pragma once

#include <linux/types.h>

#include "host/cpus.h"

/* All zeroes is none. */
struct breakpoint {
	VEC(int) fds;
};

/*
 * It counts from now on, and the kernel turns it off on a CPU after `limit` hits there. -ENOSPC if
 * some CPU has no debug register left. Clear it either way, and before the code goes.
 */
int breakpoint_set(struct breakpoint *breakpoint, const struct cpus *cpus, __u64 address,
		   __u64 limit);
/* Its hits so far. False if a CPU has reached `limit`, or cannot be read. */
bool breakpoint_read(const struct breakpoint *breakpoint, __u64 limit, __u64 *hits);
void breakpoint_clear(struct breakpoint *breakpoint);

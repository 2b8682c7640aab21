/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Time, in nanoseconds. */
#pragma once

#include <linux/types.h>
#include <time.h>

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

static inline __u64 clock_read_ns(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (__u64)now.tv_sec * NS_PER_S + (__u64)now.tv_nsec;
}

static inline __u64 clock_now_ns(void)
{
	return clock_read_ns(CLOCK_MONOTONIC);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/pauses.h"

#include <limits.h>

#include "base/clock.h"
#include "base/file.h"

/*
 * At the default limit an idle CPU is paused after 50 ticks, and for up to one: 2% of the time. The
 * extra ticks keep a single pause from condemning a short interval.
 */
#define ALLOWED_PERCENT 3
#define ALLOWED_TICKS 2

__u64 pauses_safe_rate(void)
{
	char limit[32];

	if (file_read_line(limit, sizeof(limit), "/proc/sys/kernel/perf_event_max_sample_rate"))
		return ULLONG_MAX;
	return strtoull(limit, NULL, 10) / 2;
}

__u64 pauses_tick_ns(void)
{
	struct timespec tick;

	clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
	return (__u64)tick.tv_nsec;
}

bool pauses_end(struct pauses *pauses, struct rings *rings)
{
	if (!rings_are_paused(rings))
		return false;
	/* A pause for a rate that may really be too high protects the machine, and stays. */
	if (!pauses->clock_rate || pauses->clock_rate > pauses_safe_rate()) {
		pauses->matter = true;
		return false;
	}
	rings_resume(rings);
	return true;
}

void pauses_settle(struct pauses *pauses, struct rings *rings, __u64 span_ns)
{
	__u64 allowed_ns = span_ns / 100 * ALLOWED_PERCENT + ALLOWED_TICKS * pauses_tick_ns();

	pauses->matter |= rings_take_paused_ns(rings) > (pauses->clock_rate ? allowed_ns : 0);
}

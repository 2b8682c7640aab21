/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The time of which a budget is a share: the CPU time of some threads and of all that they start,
 * or else elapsed time. A process's own clock will not do, since for a thread that is running it
 * moves only at the scheduler's tick.
 */
#pragma once

#include "host/processes.h"
#include "method/uprobe/attach/closer.h"

/* All zeroes is one of elapsed time. */
struct work_clock {
	struct fds counters;
	__u64 elapsed_ns; /* CLOCK_MONOTONIC, as of the last read */
	__u64 work_ns;
	__u64 idle_ns; /* what `work_ns` is behind, as one of elapsed time */
};

/* After an error, which is not logged, it is one of elapsed time. */
int work_clock_open(struct work_clock *clock, const struct pids *threads);
void work_clock_read(struct work_clock *clock);
/* From here on it is one of elapsed time. */
void work_clock_give_up(struct work_clock *clock);
void work_clock_clear(struct work_clock *clock);

static inline bool work_clock_is_cpu_time(const struct work_clock *clock)
{
	return clock->counters.count;
}

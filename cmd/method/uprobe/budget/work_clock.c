// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/budget/work_clock.h"

#include <errno.h>

#include "base/clock.h"
#include "perf/counters.h"

int work_clock_open(struct work_clock *clock, const struct pids *threads)
{
	struct perf_event_attr attr = { .size = sizeof(attr),
					.type = PERF_TYPE_SOFTWARE,
					.config = PERF_COUNT_SW_TASK_CLOCK,
					.inherit = 1 };

	vec_for(tid, threads) {
		int fd = counter_open(&attr, *tid, -1, -1);

		if (fd >= 0) {
			*vec_push(&clock->counters) = fd;
		} else if (fd != -ESRCH) {
			work_clock_clear(clock);
			return fd;
		}
	}
	return 0;
}

void work_clock_read(struct work_clock *clock)
{
	__u64 sum = 0;

	vec_for(fd, &clock->counters) {
		__u64 ns;

		if (read(*fd, &ns, sizeof(ns)) == sizeof(ns))
			sum += ns;
	}
	clock->elapsed_ns = clock_now_ns();
	clock->work_ns = clock->counters.count ? sum : clock->elapsed_ns - clock->idle_ns;
}

void work_clock_give_up(struct work_clock *clock)
{
	work_clock_clear(clock);
	clock->idle_ns = clock->elapsed_ns - clock->work_ns;
}

void work_clock_clear(struct work_clock *clock)
{
	vec_for(fd, &clock->counters)
		close(*fd);
	vec_free(&clock->counters);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/budget/process_clocks.h"

#include <math.h>

#include "base/clock.h"
#include "result/estimate.h"

#define PACE_FADE_NS (100.0 * NS_PER_MS)

static int compare_pids(const void *a, const void *b)
{
	return COMPARE(((const struct process_clock *)a)->pid,
		       ((const struct process_clock *)b)->pid);
}

double process_clocks_add(struct process_clocks *self, const struct pids *pids)
{
	size_t known = self->clocks.count;
	double used_ns = 0;

	vec_for(pid, pids) {
		struct process_clock clock = { .pid = *pid };

		if (known &&
		    bsearch(&clock, self->clocks.items, known, sizeof(clock), compare_pids))
			continue;
		clock.cpu_ns = process_cpu_ns(*pid);
		used_ns += (double)clock.cpu_ns;
		*vec_push(&self->clocks) = clock;
	}
	vec_sort(&self->clocks, compare_pids);
	return used_ns;
}

double process_clocks_advance(struct process_clocks *self, __u64 now_ns)
{
	double passed_ns = fmax((double)(now_ns - self->read_ns), 1);
	double used_ns = 0;
	size_t kept = 0;

	vec_for(clock, &self->clocks) {
		__u64 cpu_ns = process_cpu_ns(clock->pid);
		double grown_ns = (double)cpu_ns - (double)clock->cpu_ns;

		if (grown_ns < 0) {
			used_ns += clock->pace * passed_ns;
			continue;
		}
		used_ns += grown_ns;
		clock->pace =
			faded_mean(clock->pace, grown_ns / passed_ns, passed_ns, PACE_FADE_NS);
		clock->cpu_ns = cpu_ns;
		self->clocks.items[kept++] = *clock;
	}
	self->clocks.count = kept;
	self->read_ns = now_ns;
	return used_ns;
}

void process_clocks_list_threads(const struct process_clocks *self, struct pids *threads)
{
	vec_for(clock, &self->clocks)
		process_list_threads(clock->pid, threads);
}

void process_clocks_clear(struct process_clocks *self)
{
	vec_free(&self->clocks);
}

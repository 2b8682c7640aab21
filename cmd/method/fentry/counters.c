// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/fentry/counters.h"

#include <sys/param.h>

#include "base/clock.h"
#include "method/fentry/try.h"
#include "method/missing.h"

#define SHORTEST_TURN_NS (4 * NS_PER_MS)
/* A change of turn interrupts every CPU twice. */
#define TURN_NS_PER_CPU (500 * NS_PER_US)
#define RETRY_PERIOD_NS (100 * NS_PER_MS)

static bool has_read_value(void)
{
	AUTO_FREE char *why_not = fentry_try_read_value();

	return !why_not;
}

int fentry_counters_open(struct probe_config *config, struct fentry_counters **out)
{
	AUTO(counters_freep) struct counters *metrics = NULL;
	int err = counters_open(&config->metrics, MODE_KERNEL, true, &metrics);
	bool crowded = !err && counters_hardware_groups(metrics) > 1;

	if (crowded && has_read_value()) {
		counters_free(take_ptr(metrics));
		err = counters_open(&config->metrics, MODE_KERNEL, false, &metrics);
	}
	err = err ?: missing_counters_report(config, metrics);
	if (err)
		return err;
	*out = xcalloc(1, sizeof(**out));
	(*out)->users = 1;
	if (crowded && metrics->pinned)
		(*out)->turn_ns = MAX(SHORTEST_TURN_NS, TURN_NS_PER_CPU * metrics->cpu_limit);
	(*out)->metrics = take_ptr(metrics);
	return 0;
}

int fentry_counters_add_switches(struct fentry_counters *counters)
{
	struct metric_set set = {};

	if (counters->switches)
		return 0;
	metric_set_ensure(&set, "context_switches");
	return counters_open(&set, MODE_KERNEL, true, &counters->switches);
}

void fentry_counters_tend(struct fentry_counters *counters, bool starved)
{
	/* A timer that is set to one turn may fire a little early by this clock's reckoning. */
	__u64 wait_ns = counters->turn_ns ? counters->turn_ns / 2 : RETRY_PERIOD_NS;
	__u64 now_ns = clock_now_ns();

	if ((!counters->turn_ns && !starved) || now_ns - counters->turned_ns < wait_ns)
		return;
	counters_take_turns(counters->metrics);
	counters->turned_ns = now_ns;
}

struct fentry_counters *fentry_counters_share(struct fentry_counters *counters)
{
	counters->users++;
	return counters;
}

void fentry_counters_free(struct fentry_counters *counters)
{
	if (--counters->users)
		return;
	counters_free(counters->metrics);
	if (counters->switches)
		counters_free(counters->switches);
	free(counters);
}

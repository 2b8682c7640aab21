// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/meter.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "host/cpus.h"
#include "perf/counters.h"
#include "perf/pmu.h"

static size_t count_events(const struct metric_set *metrics, int cpu)
{
	size_t count = 0;

	for (size_t i = 0; i < metrics->count; i++) {
		const struct metric *metric = &metrics->items[i];
		struct perf_event_attr attr = counter_attr(metric, MODE_KERNEL);
		AUTO_CLOSE int fd = -1;

		attr.disabled = 1;
		if (metric->on_core_pmu && !metric->unusable)
			fd = counter_open(&attr, 0, cpu, -1);
		count += fd != -ENOENT;
	}
	return count;
}

int meter_choose_cpu(const struct metric_set *metrics)
{
	AUTO(cpus_clear) struct cpus online = {};
	struct affinity allowed = affinity_get();
	int best = MAX(sched_getcpu(), 0);
	size_t most = count_events(metrics, best);
	__u32 pmu = pmu_of_cpu(PMU_ROOT, best);

	if (cpus_online(&online))
		return best;
	vec_for(cpu, &online) {
		size_t count = affinity_has(&allowed, *cpu) ? count_events(metrics, *cpu) : 0;

		if (count > most ||
		    (count && count == most && *cpu < best && pmu_of_cpu(PMU_ROOT, *cpu) != pmu)) {
			best = *cpu;
			most = count;
			pmu = pmu_of_cpu(PMU_ROOT, best);
		}
		if (most == metrics->count && *cpu >= best)
			break;
	}
	return best;
}

char *meter_open(struct meter *meter, const struct metric *metric, enum metric_mode mode, int cpu)
{
	struct perf_event_attr attr = counter_attr(metric, mode);

	*meter = (struct meter){ .metric = metric, .fd = -1 };
	if (metric->source != METRIC_PERF)
		return NULL;
	attr.disabled = 1;
	attr.pinned = 1;
	meter->fd = metric->unusable ? -ENOENT : counter_open(&attr, 0, cpu, -1);
	if (meter->fd < 0)
		return counter_explain(metric, meter->fd);
	meter_switch(meter, true);
	meter_read(meter);
	meter_switch(meter, false);
	return meter->failed ? meter_explain() : NULL;
}

void meter_switch(struct meter *meter, bool on)
{
	if (meter->fd >= 0 &&
	    ioctl(meter->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0))
		meter->failed = true;
}

__u64 meter_read(struct meter *meter)
{
	__u64 value = 0;

	if (meter->metric->source == METRIC_TIME)
		return clock_now_ns();
	if (meter->metric->source == METRIC_CPU_TIME)
		return clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	/* A pinned event that finds no free counter reads as an empty file. */
	if (read(meter->fd, &value, sizeof(value)) != sizeof(value))
		meter->failed = true;
	meter->counted |= value != 0;
	return metric_scaled(meter->metric, value);
}

char *meter_explain(void)
{
	return xstrdup(
		"other pinned events hold every counter of the PMU; stop the tool that has them");
}

void meter_close(struct meter *meter)
{
	fd_close(&meter->fd);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/meter.h"

#include <errno.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "perf/counters.h"

char *meter_open(struct meter *meter, const struct metric *metric)
{
	struct perf_event_attr attr = counter_attr(metric, MODE_KERNEL);

	*meter = (struct meter){ .metric = metric, .fd = -1 };
	if (metric->source != METRIC_PERF)
		return NULL;
	attr.disabled = 1;
	attr.pinned = 1;
	meter->fd = metric->unusable ? -ENOENT : counter_open(&attr, 0, -1, -1);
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
	return value;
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

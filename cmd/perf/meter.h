/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One metric of this thread. Meters take turns, so that no counter is ever multiplexed. */
#pragma once

#include "perf/metric.h"

struct meter {
	const struct metric *metric;
	int fd; /* -1 for a clock */
	bool failed; /* a reading was refused, so all are void */
	bool counted; /* its perf event has read more than 0 */
};

/*
 * The CPU to measure on: this one, unless an allowed kind of core has more of the events, or as
 * many and comes first. So two runs on a hybrid machine use the same kind.
 */
int meter_choose_cpu(const struct metric_set *metrics);
/* `cpu` is where the thread stays, or -1. NULL, or why it cannot count, for the caller to free. */
char *meter_open(struct meter *meter, const struct metric *metric, enum metric_mode mode, int cpu);
void meter_switch(struct meter *meter, bool on);
__u64 meter_read(struct meter *meter);
/* Why one has failed, for the caller to free. */
char *meter_explain(void);
void meter_close(struct meter *meter);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One metric of this thread. Meters take turns, so that no counter is ever multiplexed. */
#pragma once

#include "perf/metric.h"

struct meter {
	const struct metric *metric;
	int fd; /* -1 for a clock */
	bool failed; /* a reading was refused, so all are void */
};

/* NULL, or why it cannot be measured, for the caller to free. */
char *meter_open(struct meter *meter, const struct metric *metric);
void meter_switch(struct meter *meter, bool on);
__u64 meter_read(struct meter *meter);
/* Why one has failed, for the caller to free. */
char *meter_explain(void);
void meter_close(struct meter *meter);

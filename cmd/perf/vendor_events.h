/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The CPU vendors' names of events, such as "mem_load_retired.l3_miss", from libpfm4. */
#pragma once

#include "perf/metric.h"

/*
 * Sets the metric's type and config, for the core PMU of that type or, with 0, for the first that
 * has the event. One that only other CPUs have is `unusable`. Errors are as for metric_parse().
 */
int vendor_event_encode(const char *name, __u32 pmu_type, struct metric *metric);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The events of one machine: "msr/tsc/", "cpu/event=0xc4,umask=0x1/", "r01c2", "inst_retired". */
#pragma once

#include "base/vec.h"
#include "perf/metric.h"

#define PMU_ROOT "/sys/bus/event_source/devices"
/* Where a generic event's config names the PMU that is to count it, from Linux 5.13. */
#define PMU_TYPE_SHIFT 32

/*
 * Fills in the event that metric->name spells, with errors as metric_parse() has them. A PMU or an
 * event that only this machine lacks is no error, since one line may run on many: it is `unusable`.
 */
int pmu_parse(const char *root, struct metric *metric);

/* The type of the core PMU that lists the CPU as its own, or 0 if none does. */
__u32 pmu_of_cpu(const char *root, int cpu);

struct pmu_events {
	char **items;
	size_t count;
	size_t room;
};

/* Every named event, as "pmu/event/", sorted. */
void pmu_list(const char *root, struct pmu_events *events);
void pmu_events_clear(struct pmu_events *events);

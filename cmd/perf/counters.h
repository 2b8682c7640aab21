/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Perf counters on every online CPU, in groups, for probes to read. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/mem.h"
#include "perf/metric.h"

struct counter {
	size_t metric; /* index in the metric set */
	size_t leader; /* index of the counter that leads its group; its own for a leader */
	bool may_multiplex; /* false for events that need no place on a PMU */
	bool partial; /* some kind of core lacks it */
	int *fds; /* by CPU number; -1 where the CPU is offline or lacks it */
};

struct counters {
	struct counter
		items[METRIC_MAX]; /* those that opened; a group's members follow its leader */
	size_t count;
	int cpu_limit; /* the highest possible CPU, plus one */
	size_t kinds; /* of core; at least 1 */
	__u8 kind_of[HYBRID_CPUS];
	bool pinned;
	size_t group_limit; /* the most events that the PMU has room for at once */
	size_t turn; /* the group that has the PMU, where pinned groups take turns */
	char *missing[METRIC_SLOTS]; /* by metric: why it could not be opened, with the remedy */
};

/*
 * Opens and starts the set's perf events, in as few groups as fit. An event that the machine cannot
 * count is no failure: it gets a reason in `missing`. `mode` serves metrics that name none.
 * The kernel never multiplexes `pinned` groups, so only the first of those on the PMU is started.
 */
int counters_open(const struct metric_set *metrics, enum metric_mode mode, bool pinned,
		  struct counters **out);
/* Fills a perf event array of count * cpu_limit slots: counter i is at i * cpu_limit + CPU. */
int counters_install(const struct counters *counters, int map_fd);
/* How many groups need a place on the PMU. Several means that they do not all fit at once. */
size_t counters_hardware_groups(const struct counters *counters);
/* Gives the PMU to the next pinned group. With only one, puts it back where it lost its place. */
void counters_take_turns(struct counters *counters);
static inline size_t counters_kind_of(const struct counters *counters, size_t cpu)
{
	return cpu < HYBRID_CPUS ? counters->kind_of[cpu] : 0;
}

/*
 * Where there are several kinds, keeps this thread on a CPU of that one. False if none allows it.
 */
bool counters_move_to(const struct counters *counters, size_t kind);
/* False only for a metric whose counter that kind of core lacks. */
bool counters_exist_on(const struct counters *counters, size_t metric, size_t kind);

void counters_free(struct counters *counters);
DEFINE_CLEANUP(struct counters *, counters_free)

/* A counting event for a METRIC_PERF metric. */
struct perf_event_attr counter_attr(const struct metric *metric, enum metric_mode mode);
/* perf_event_open(2), close-on-exec. Returns the descriptor or a negative errno, in silence. */
int counter_open(const struct perf_event_attr *attr, pid_t pid, int cpu, int group_fd);
/* The cause and the remedy for counter_open()'s error. The caller frees it. */
char *counter_explain(const struct metric *metric, int err);
/* NULL if some CPU can count the metric, else as counter_explain(). */
char *counter_try(const struct metric *metric, enum metric_mode mode);

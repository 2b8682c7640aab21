/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `top` knows about each program: the latest interval, and those before it. No I/O. */
#pragma once

#include <sys/types.h>

#include "result/report.h"

#define HISTORY_LENGTH 200

/* Each is NAN where it was not measured. */
enum gauge {
	GAUGE_SHARE, /* of one CPU, as a fraction */
	GAUGE_RATE, /* runs a second */
	GAUGE_COST, /* ns a run */
	GAUGE_COUNT,
};

struct entry {
	__u32 id;
	const struct target *target; /* that of the latest report */
	pid_t owner_pid; /* 0 if no process is known to hold it */
	char owner[17];
	char *error;
	struct notes notes;
	double gauges[GAUGE_COUNT];
	__u64 runs; /* since `top` began */
	double timed_runs; /* those behind time_ns */
	double time_ns;
	size_t samples;
	float history[GAUGE_COUNT][HISTORY_LENGTH]; /* sample n is at n % HISTORY_LENGTH */
};

struct entries {
	struct entry **items;
	size_t count;
	size_t room;
};

struct model {
	struct entries entries; /* owned; by id */
	bool has_newcomers; /* whose owners are still to be looked up */
	/* The kernel's time for this program includes bpfprof's probes: `probed_cost` stands for
	 * it. */
	__u32 probed_id;
	double probed_cost;
};

/* Takes an interval's report. With `sample` false it only learns which programs there are. */
void model_update(struct model *model, const struct report *report, bool sample);
struct entry *model_find(const struct model *model, __u32 id);
/* The sum over the programs that were measured, or NAN if there are programs and none was. */
double model_total(const struct model *model, enum gauge gauge);
void model_clear(struct model *model);

/* Fills `values` with the latest `count` samples, oldest first. Those before the first are NAN. */
void entry_history(const struct entry *entry, enum gauge gauge, double *values, size_t count);
/* The text of its first note about the whole program, or else its error, or NULL. */
const char *entry_caveat(const struct entry *entry);

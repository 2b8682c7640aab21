/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What `top` knows about each program or owner: the latest interval, and those before it. No I/O.
 */
#pragma once

#include <sys/types.h>

#include "result/report.h"

#define HISTORY_LENGTH 200

/* Each is NAN where it was not measured. */
enum top_stat {
	STAT_SHARE, /* of one CPU, as a fraction */
	STAT_RATE, /* runs a second */
	STAT_COST, /* ns a run */
	STAT_CHARTED, /* those that come before have a history */
	STAT_HOOK = STAT_CHARTED, /* ns a run */
	STAT_SHARE_WITH_HOOK,
	STAT_SHARE_ALONE, /* that, if no other owner shared its hooks */
	STAT_COUNT,
};

struct entry {
	__u32 id; /* see entry_id() */
	const struct target *target; /* that of the latest report */
	char *attached; /* in a few words; NULL for an owner */
	char *error;
	struct notes notes;
	double stats[STAT_COUNT];
	__u64 runs; /* since `top` began */
	double timed_runs; /* those behind time_ns */
	double time_ns;
	size_t samples;
	float history[STAT_CHARTED][HISTORY_LENGTH]; /* sample n is at n % HISTORY_LENGTH */
};

struct entries {
	struct entry **items;
	size_t count;
	size_t room;
};

struct model {
	struct entries entries; /* owned; by id */
	bool of_owners; /* and not of programs */
	/*
	 * While a program's page is open, the kernel's time for it includes bpfprof's probes. Its
	 * cost for a run is then taken from `probed_cost`.
	 */
	__u32 probed_id;
	double probed_cost;
};

/* A program's id, or for an owner one more than its pid. Never 0. */
__u32 entry_id(const struct target *target);
/*
 * Takes an interval's report, and mends the row of the probed program in it. With `sample` false it
 * only learns which programs there are.
 */
void model_update(struct model *model, struct report *report, bool sample);
struct entry *model_find(const struct model *model, __u32 id);
/* The sum over the programs that were measured, or NAN if there are programs and none was. */
double model_total(const struct model *model, enum top_stat stat);
/* With the hooks that are known. NAN if none is, and some are missing. */
double model_total_with_hooks(const struct model *model);
void model_clear(struct model *model);

/* Fills `values` with the latest `count` samples, oldest first. Those before the first are NAN. */
void entry_history(const struct entry *entry, enum top_stat stat, double *values, size_t count);
/* One of the shares with hooks, or STAT_SHARE where that is unknown. It gives the default order. */
double entry_whole_share(const struct entry *entry, enum top_stat stat);
/* Whether it is known to have cost nothing in the latest interval. */
bool entry_is_idle(const struct entry *entry);
/* Whether the note is worth a mark in the list. */
bool entry_shows_note(const struct entry *entry, const struct note *note);
/* The text of its first note about the whole program, or else its error, or NULL. */
const char *entry_warning(const struct entry *entry);

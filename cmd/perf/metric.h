/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What can be counted, and how a word names it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "abi.h"

#define METRIC_NAME_SIZE 128

enum metric_source {
	METRIC_PERF, /* a perf event */
	METRIC_TIME,
	METRIC_CPU_TIME,
	METRIC_RUNS,
	METRIC_EXACT, /* of a program in a file; config[0] is an enum exact_metric */
};

enum exact_metric {
	/* Counted in each run. */
	EXACT_INSTRUCTIONS,
	EXACT_HELPER_CALLS,
	/* Known from loading alone. */
	EXACT_VERIFIED,
	EXACT_STACK,
	EXACT_CODE,
	EXACT_COUNT,
};

#define COUNTED_METRICS EXACT_VERIFIED

/* Which privilege levels a hardware event counts. 0 leaves it to the kind of target. */
enum metric_mode {
	MODE_USER = 1,
	MODE_KERNEL = 2,
};

struct metric {
	char name[METRIC_NAME_SIZE]; /* as results spell it */
	const char *unit; /* "count" or "ns" */
	enum metric_source source;
	unsigned int order; /* of the rows of one target */
	unsigned int mode;
	bool on_core_pmu; /* a hardware event: it tells modes apart, and may be multiplexed */
	const char *unusable; /* why its PMU cannot serve on this machine, or NULL */
	__u32 type; /* perf_event_attr's */
	__u64 config[3];
	double scale; /* what sysfs says to multiply its counts by; 0 for none */

	/* What metric_put_to_test() has found. */
	bool tested;
	bool dead; /* it opens and never counts, so it is also `unusable` */
	bool unproven; /* it has counted nothing so far, so a 0 from it means nothing */
	double trap_ns; /* what a read of it costs beyond the usual, if that is much; or 0 */

	/* What metric_interrupts_late() has found. */
	int overflows_tried;
	int overflows_late;
};

static inline __u64 metric_scaled(const struct metric *metric, __u64 count)
{
	return metric->scale ? (__u64)((double)count * metric->scale + 0.5) : count;
}

static inline bool metric_is_counted(const struct metric *metric)
{
	return metric->source == METRIC_EXACT && metric->config[0] < COUNTED_METRICS;
}

static inline bool metric_is_from_load(const struct metric *metric)
{
	return metric->source == METRIC_EXACT && !metric_is_counted(metric);
}

static inline bool metric_needs_runs(const struct metric *metric)
{
	return !metric_is_from_load(metric);
}

struct metric_set {
	struct metric items[METRIC_SLOTS];
	size_t count;
	bool defaulted; /* the user named none, so a missing one is dropped without a word */
};

#define CACHE_EVENT(cache, op, result)                                    \
	(PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##op << 8 | \
	 PERF_COUNT_HW_CACHE_RESULT_##result << 16)

/* A metric with a name of its own. */
struct metric_def {
	const char *name;
	const char *alias;
	enum metric_source source;
	__u32 type;
	__u64 config;
	const char *summary;
};

/* Ends with a NULL name. The order is that of result rows. */
extern const struct metric_def metric_defs[];
/* By its name or alias, with '-' or '_'. NULL if there is none. */
const struct metric_def *metric_def_find(const char *word);

/* -ENOENT, in silence, if the word is no metric; -EUSAGE, logged, if it is a malformed one. */
int metric_parse(const char *word, struct metric *metric);
/* The same for perf's lists, "cycles,instructions" or "{cycles,instructions}". `list` is empty. */
int metric_parse_list(const char *word, struct metric_set *list);

/*
 * Whether the same work gives the same count, whatever else the machine does. It goes by the event
 * that `name` stands for. `cpu` is the model, as struct machine has it.
 */
bool metric_is_steady(const char *name, const char *cpu);

/* Whether `name` is that of a METRIC_EXACT. */
bool metric_is_exact(const char *name);

/* Whether no code can run without adding to the event that `name` stands for. */
bool metric_always_counts(const char *name);

/* A metric already in the set is ignored. -E2BIG when the set is full. */
int metric_set_add(struct metric_set *set, const struct metric *metric);
/* Adds a name from metric_defs, into the spare slot if need be. Returns its index. */
int metric_set_ensure(struct metric_set *set, const char *name);
/* The index of the metric with that name, or -1. */
int metric_set_find(const struct metric_set *set, const char *name);
/* Gives an empty set `cycles`, `instructions` and `time`, and marks it as defaulted. */
void metric_set_default(struct metric_set *set);
/* Whether any of them is of that kind. */
bool metric_set_has(const struct metric_set *set, bool (*is_of_kind)(const struct metric *metric));
/* Whether `runs` is all that was asked for, so that no exit needs a probe. */
bool metric_set_counts_only(const struct metric_set *set);

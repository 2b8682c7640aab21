/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which of a run's metrics a method can give, and the counters for them. A metric that the user
 * named and that is missing gets one warning and a row of nulls, and `time` is added in its place.
 * A default one that is missing is dropped without a word, unless its counter is dead.
 */
#pragma once

#include "method/method.h"
#include "perf/counters.h"

struct metric_plan {
	const struct metric_set *metrics;
	/* Of the metrics when the plan was made; another method may add `time` later. */
	size_t count;
	char *missing[METRIC_SLOTS]; /* by metric: why the method cannot give it; owned */
	struct counters *counters; /* NULL unless the plan has opened them */
	struct notes notes; /* for every series */
	__u64 turn_ns; /* how long a pinned group keeps the PMU where they take turns, else 0 */
	__u64 turned_ns;
};

/*
 * Call once `missing` is filled in. The warning says "cannot VERB"; there is none without a verb.
 */
int metric_plan_settle(struct metric_plan *plan, struct method_config *config, const char *verb);

/*
 * Opens counters on every CPU, and settles the plan. They are pinned wherever they fit: the kernel
 * then multiplexes only other users' events, and the cheap helper is enough to tell a counter that
 * is off the PMU. Where they do not fit, the kernel multiplexes them if `can_multiplex` says that
 * the probes can tell when it does. Otherwise they take turns.
 */
int metric_plan_open_counters(struct metric_plan *plan, struct method_config *config,
			      enum metric_mode mode, bool (*can_multiplex)(void));
/* Settles the plan for counters that the caller has opened. */
int metric_plan_settle_counters(struct metric_plan *plan, struct method_config *config);
/* For calibrating on that kind of core. The caller restores its affinity. */
void metric_plan_move_to(struct metric_plan *plan, size_t kind);
/* Whether to call metric_plan_take_turns() now. `starved`: a probe found a group off the PMU. */
bool metric_plan_turn_is_due(const struct metric_plan *plan, bool starved);
void metric_plan_take_turns(struct metric_plan *plan);

/* Whether the metric gets no row where it is missing. */
bool metric_is_optional(const struct metric_set *metrics, size_t metric);
bool metric_plan_has_row(const struct metric_plan *plan, size_t metric);
/* Adds the metric's reading, with the reason if it is missing. NULL if it gets no row. */
struct reading *metric_plan_add_reading(const struct metric_plan *plan, size_t metric,
					struct series *series);
void metric_plan_clear(struct metric_plan *plan);

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/plan.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "perf/liveness.h"

#define MIN_TURN_NS (4 * NS_PER_MS)
/* A change of turn interrupts every CPU twice. */
#define TURN_NS_PER_CPU (500 * NS_PER_US)
#define RETRY_PERIOD_NS (100 * NS_PER_MS)

/* The metrics that are missing for the same reason as this one, or NULL if it is not the first. */
static char *name_alike(const struct metric_plan *plan, size_t metric)
{
	char *names = NULL;

	for (size_t i = 0; i < plan->metrics->count; i++) {
		if (!plan->missing[i] || strcmp(plan->missing[i], plan->missing[metric]) != 0)
			continue;
		if (i < metric)
			return NULL;
		text_append(&names, ", ", plan->metrics->items[i].name);
	}
	return names;
}

int metric_plan_settle(struct metric_plan *plan, struct method_config *config, const char *verb)
{
	plan->metrics = &config->metrics;
	for (size_t i = 0; i < plan->metrics->count; i++) {
		bool matters = plan->missing[i] && !metric_is_optional(plan->metrics, i);
		AUTO_FREE char *names = matters && verb ? name_alike(plan, i) : NULL;
		int err =
			names ? step_down(config, "cannot %s %s: %s", verb, names, plan->missing[i])
			      : 0;

		if (err)
			return err;
		if (matters)
			metric_set_ensure(&config->metrics, "time");
	}
	plan->count = plan->metrics->count;
	return 0;
}

int metric_plan_open_counters(struct metric_plan *plan, struct method_config *config,
			      enum metric_mode mode, bool (*can_multiplex)(void))
{
	bool crowded;
	int err;

	metrics_put_to_test(&config->metrics, mode);
	err = counters_open(&config->metrics, mode, true, &plan->counters);
	crowded = !err && counters_hardware_groups(plan->counters) > 1;
	if (crowded && can_multiplex()) {
		counters_free(take_ptr(plan->counters));
		err = counters_open(&config->metrics, mode, false, &plan->counters);
	}
	if (err)
		return err;
	if (crowded && plan->counters->pinned)
		plan->turn_ns = MAX(MIN_TURN_NS, TURN_NS_PER_CPU * plan->counters->cpu_limit);
	return metric_plan_settle_counters(plan, config);
}

/* The probes read each counter at both ends of a run. */
static void note_traps(struct metric_plan *plan, const struct metric_set *metrics)
{
	double run_ns = 0;

	for (size_t i = 0; i < plan->counters->count; i++)
		run_ns += 2 * metrics->items[plan->counters->items[i].metric].trap_ns;
	if (!run_ns)
		return;
	notes_add(
		&plan->notes, NOTE_SLOW_COUNTER,
		"reading counters is slow here, as when a hypervisor traps it, and adds about %.1f us to each measured run; name only time, or fewer counters",
		run_ns / NS_PER_US);
	log_warn("%s", plan->notes.items[plan->notes.count - 1].text);
}

int metric_plan_settle_counters(struct metric_plan *plan, struct method_config *config)
{
	int above = config->above_metric;

	if (above >= 0 && plan->counters->missing[above])
		return log_err(-ENODATA, "cannot count %s, which 'above' needs: %s",
			       config->metrics.items[above].name, plan->counters->missing[above]);
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		plan->missing[i] = xstrdup(plan->counters->missing[i]);
	note_traps(plan, &config->metrics);
	for (size_t i = 0; i < plan->counters->count; i++) {
		if (plan->counters->items[i].partial)
			notes_add(
				&plan->notes, NOTE_OTHER_CORES,
				"only some kinds of core count %s, so runs on the others are lost for it",
				config->metrics.items[plan->counters->items[i].metric].name);
	}
	return metric_plan_settle(plan, config, "count");
}

void metric_plan_move_to(struct metric_plan *plan, size_t kind)
{
	if (!counters_move_to(plan->counters, kind))
		notes_add(
			&plan->notes, NOTE_OTHER_CORES,
			"bpfprof may not run on every kind of core, so some have another kind's baseline; widen its cpuset");
}

bool metric_plan_turn_is_due(const struct metric_plan *plan, bool starved)
{
	/* A timer that is set to one turn may fire a little early by this clock's reckoning. */
	__u64 wait_ns = plan->turn_ns ? plan->turn_ns / 2 : RETRY_PERIOD_NS;

	return (plan->turn_ns || starved) && clock_now_ns() - plan->turned_ns >= wait_ns;
}

void metric_plan_take_turns(struct metric_plan *plan)
{
	plan->turned_ns = clock_now_ns();
	counters_take_turns(plan->counters);
}

bool metric_is_optional(const struct metric_set *metrics, size_t metric)
{
	return metrics->defaulted && metrics->items[metric].source == METRIC_PERF &&
	       !metrics->items[metric].dead;
}

bool metric_plan_has_row(const struct metric_plan *plan, size_t metric)
{
	return metric < plan->count &&
	       !(plan->missing[metric] && metric_is_optional(plan->metrics, metric));
}

struct reading *metric_plan_add_reading(const struct metric_plan *plan, size_t metric,
					struct series *series)
{
	struct reading *reading;

	if (!metric_plan_has_row(plan, metric))
		return NULL;
	notes_merge(&series->notes, &plan->notes);
	reading = series_add(series, &plan->metrics->items[metric]);
	reading->error = xstrdup(plan->missing[metric]);
	return reading;
}

void metric_plan_clear(struct metric_plan *plan)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		free(plan->missing[i]);
	counters_freep(&plan->counters);
	notes_clear(&plan->notes);
}

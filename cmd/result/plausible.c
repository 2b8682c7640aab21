// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/plausible.h"

#include <linux/perf_event.h>

#include "base/clock.h"

/* Clocks are read at slightly different moments, and some totals are estimates. */
#define MARGIN 1.25
#define MARGIN_NS (50.0 * NS_PER_MS)
#define MARGIN_EACH_NS (10.0 * NS_PER_US)

static bool exceeds(double ns, double limit_ns)
{
	return ns > MARGIN * limit_ns + MARGIN_NS;
}

/* These run with preemption off, so a CPU has at most one of them and one that interrupts it. */
static bool never_waits(const struct target *target)
{
	static const char *const types[] = { "xdp", "sched_cls", "sched_act", "perf_event" };

	for (size_t i = 0; target->type && i < ARRAY_SIZE(types); i++) {
		if (!strcmp(target->type, types[i]))
			return true;
	}
	return false;
}

/* How many runs can be adding to the row's total at one moment, or 0 if that is not known. */
static double max_at_once(const struct row *row, const struct series *series,
			  const struct limits *limits)
{
	/* Spans may overlap on one thread without nesting. */
	if (row->target->kind->is_span)
		return 0;
	if (row->target->kind->code != CODE_BPF)
		return row->metric->source == METRIC_TIME ? (double)series->max_at_once
							  : limits->cpus;
	if (row->has_samples)
		return limits->cpus;
	return row->metric->source != METRIC_TIME || never_waits(row->target) ? 2 * limits->cpus
									      : 0;
}

static const char *check_time(const struct row *row, const struct series *series,
			      const struct limits *limits)
{
	double elapsed_ns = (double)limits->elapsed_ns;
	double at_once = max_at_once(row, series, limits);
	/* Each level of a recursion is a run, so only the runs' own parts add up. */
	double own_ns = row->has_self ? row->self_mean : row->per_run.mean;
	double runs = row->is_estimate ? row->run_cnt_ci95[0] : (double)row->run_cnt;

	if (row->per_run.has_range && exceeds((double)row->per_run.max, elapsed_ns))
		return "one run took longer than the whole measurement";
	/* Under a budget, nothing may be known about the levels. */
	if (series->has_unknown_self && !row->has_self)
		at_once = 0;
	if (!row->has_value)
		runs = (double)row->measured_cnt;
	if (at_once && exceeds(own_ns * runs, at_once * elapsed_ns))
		return "the total is more than the CPUs or threads could do in that time";
	if (limits->cpus &&
	    exceeds(row->overhead.per_run * (double)row->measured_cnt, limits->cpus * elapsed_ns))
		return "more was taken off for the probes than there was CPU time";
	return NULL;
}

/* The runs that have a CPU time are among those that have an elapsed time. */
static const char *check_cpu_time(const struct row *row, const struct row *rows, size_t count)
{
	double runs = (double)row->measured_cnt;

	for (const struct row *time = rows; time < rows + count; time++) {
		if (time->metric->source == METRIC_TIME &&
		    time->measured_cnt >= row->measured_cnt &&
		    row->per_run.mean * runs >
			    MARGIN * (double)time->value_raw + MARGIN_EACH_NS * runs)
			return "the CPU time is more than the elapsed time";
	}
	return NULL;
}

static bool counts_all_code(const struct metric *metric)
{
	return metric->source == METRIC_PERF && metric->type == PERF_TYPE_HARDWARE &&
	       (metric->config[0] == PERF_COUNT_HW_CPU_CYCLES ||
		metric->config[0] == PERF_COUNT_HW_INSTRUCTIONS);
}

/* A program and its probes run in the kernel. What a function adds in user mode may be nothing. */
static bool stood_still(const struct row *row, const struct series *series)
{
	if (row->target->kind->code != CODE_USER)
		return row->metric->mode != MODE_USER && !row->has_samples && row->measured_cnt &&
		       !row->value_raw;
	vec_for(reading, &series->readings) {
		if (reading->metric == row->metric && reading->stood_still &&
		    row->metric->mode != MODE_KERNEL)
			return true;
	}
	return false;
}

static const char *check(const struct row *row, const struct row *rows, size_t count,
			 const struct series *series, const struct limits *limits)
{
	const char *why = NULL;

	if (!row->per_run.has_mean)
		return NULL;
	if (counts_all_code(row->metric) && stood_still(row, series))
		return "the counter stood still while code ran";
	if (row->metric->source == METRIC_CPU_TIME)
		why = check_cpu_time(row, rows, count);
	if (!why && limits->elapsed_ns && !strcmp(row->metric->unit, "ns"))
		why = check_time(row, series, limits);
	return why;
}

static void drop_costs(struct row *row, const char *why)
{
	row->error = xasprintf("the figure cannot be right: %s", why);
	notes_add(&row->notes, NOTE_IMPLAUSIBLE, "%s", row->error);
	row->has_value = row->has_raw = row->has_self = row->has_self_total = row->has_ci95 = false;
	row->measured_cnt = row->value = row->value_raw = row->value_probes = 0;
	row->per_run = (struct cost){};
	vec_free(&row->histogram);
	for_each_dimension(by) {
		vec_for(slice, &row->by[by]) {
			slice->has_value = false;
			slice->per_run = (struct cost){};
		}
	}
}

void rows_check_plausible(struct row *rows, size_t count, const struct series *series,
			  const struct limits *limits)
{
	for (struct row *row = rows; row < rows + count; row++) {
		const char *why = check(row, rows, count, series, limits);

		if (why)
			drop_costs(row, why);
	}
}

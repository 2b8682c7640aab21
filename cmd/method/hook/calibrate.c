// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/hook/calibrate.h"

#include <math.h>

#include "host/cpus.h"
#include "method/baseline.h"
#include "method/empty.h"
#include "method/tracker.h"
#include "perf/meter.h"

#define ROUNDS 127
#define RUNS_IN_A_ROUND 64

/* Does some work that many times or, if not `hooked`, what it is to be compared with. */
struct work {
	void (*run)(const void *context, bool hooked);
	const void *context;
	unsigned int count;
};

/* The two take turns, so that a change in the machine's speed reaches both. */
static struct calibration measure_metric(const struct work *work, const struct metric *metric)
{
	double differences[ROUNDS];
	struct meter meter;
	AUTO_FREE char *why = meter_open(&meter, metric, MODE_KERNEL, -1);

	meter_switch(&meter, true);
	for (size_t i = 0; !why && i < ROUNDS; i++) {
		__u64 start = meter_read(&meter);
		__u64 middle;

		work->run(work->context, true);
		middle = meter_read(&meter);
		work->run(work->context, false);
		differences[i] =
			((double)(middle - start) - (double)(meter_read(&meter) - middle)) /
			work->count;
	}
	meter_close(&meter);
	if (why || meter.failed || (metric->on_core_pmu && !meter.counted))
		return (struct calibration){};
	return baseline_of(differences, ROUNDS);
}

static void measure(const struct work *work, const struct metric_set *metrics,
		    struct calibration *results)
{
	struct affinity affinity = affinity_get();

	affinity_pin(meter_choose_cpu(metrics));
	for (size_t i = 0; i < metrics->count; i++) {
		if (metrics->items[i].source != METRIC_RUNS)
			results[i] = measure_metric(work, &metrics->items[i]);
	}
	affinity_set(&affinity);
}

static void run_empty(const void *fd, bool hooked)
{
	empty_run(*(const int *)fd, hooked ? 1 + RUNS_IN_A_ROUND : 1, NULL);
}

struct empty_run empty_run_measure(const struct metric_set *metrics)
{
	AUTO_CLOSE int fd =
		empty_load(&(struct empty_shape){ .type = BPF_PROG_TYPE_SOCKET_FILTER });
	struct prog_totals totals = {};
	struct empty_run run = {};

	if (fd < 0)
		return run;
	measure(&(struct work){ run_empty, &fd, RUNS_IN_A_ROUND }, metrics, run.costs);
	run.stats_on = !prog_read_totals(fd, &totals) && totals.runs;
	return run;
}

static void call_hook_target(const void *hook_target, bool hooked)
{
	calibration_target_call(hook_target, hooked);
}

/* What bpfprof's own use of statistics adds to each run is no cost of the agent's. */
static void take_off_stats(const struct metric_set *metrics, const struct empty_run *before,
			   struct hook_price *price)
{
	struct empty_run now = empty_run_measure(metrics);

	for (size_t i = 0; now.stats_on && !before->stats_on && i < metrics->count; i++) {
		for (enum hook_part part = 0; part < HOOK_PARTS; part++) {
			struct calibration *cost = &price->parts[part][i];

			cost->done &= now.costs[i].done && before->costs[i].done;
			cost->per_run -= fmax(now.costs[i].per_run - before->costs[i].per_run, 0);
		}
	}
}

void hook_calibrate(const struct metric_set *metrics, const struct empty_run *before,
		    struct hook_price *price)
{
	struct calibration_target hook_target = calibration_target_open(price->class);
	const struct work work = { call_hook_target, &hook_target, hook_target.passes };
	struct calibration earlier[METRIC_SLOTS] = {};

	measure(&work, metrics, earlier);
	for (enum hook_part part = 0; !price->why_not && part < HOOK_PARTS; part++) {
		struct calibration now[METRIC_SLOTS] = {};

		if (part == HOOK_RETURN && !price->class.has_returns)
			continue;
		price->why_not = calibration_target_attach(&hook_target, part == HOOK_RETURN);
		measure(&work, metrics, now);
		for (size_t i = 0; i < metrics->count; i++) {
			price->parts[part][i] =
				(struct calibration){ now[i].done && earlier[i].done,
						      now[i].per_run - earlier[i].per_run,
						      now[i].spread };
			earlier[i] = now[i];
		}
	}
	calibration_target_clear(&hook_target);
	take_off_stats(metrics, before, price);
	for (size_t i = 0; i < metrics->count; i++)
		log_debug("%s hook, variant %d, in %s: first %.1f, return %.1f, further %.1f",
			  attachment_kind_name(price->class.kind), price->class.variant,
			  metrics->items[i].name, price->parts[HOOK_FIRST][i].per_run,
			  price->parts[HOOK_RETURN][i].per_run,
			  price->parts[HOOK_FURTHER][i].per_run);
}

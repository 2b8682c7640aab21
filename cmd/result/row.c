// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/row.h"

#include <math.h>
#include <sys/param.h>

#include "perf/liveness.h"
#include "result/breakdown.h"
#include "result/estimate.h"
#include "result/histogram.h"
#include "result/plausible.h"
#include "result/sampled.h"

/* Where most runs were not measured, a total needs this many that were. */
#define MIN_FOR_TOTAL 10
/* Lost runs may be unlike measured ones, so the measured must be this share of the two together. */
#define MIN_SHARE_FOR_TOTAL 0.1

static const struct series no_series;
static const struct reading no_reading;

static double total_of(const struct tally *tally, const struct calibration *overhead, __u64 run_cnt)
{
	return tally->count ? round(tally_net_mean(tally, overhead) * (double)run_cnt) : 0;
}

/*
 * An interval's total is its mean times its runs, but those would not add up to the whole run's
 * after rounding. So the difference of the totals since the start is used, if that is within 1.
 */
static __u64 value_of(const struct reading_pair *pair, const struct row *row)
{
	const struct calibration *overhead = &pair->reading->overhead;
	double before = total_of(&pair->earlier->tally, overhead, pair->before->run_cnt);
	double now = total_of(&pair->reading->tally, overhead, pair->now->run_cnt);
	double own = round(row->per_run.mean * (double)row->run_cnt);

	return (__u64)(fabs(now - before - own) <= 1 && now >= before ? now - before : own);
}

static void add_histogram(struct row *row, const struct tally *tally)
{
	for (__u32 i = tally->first_bucket; i < tally->first_bucket + tally->bucket_count; i++) {
		if (tally_bucket(tally, i))
			*vec_push(&row->histogram) = (struct row_bucket){
				.upper = i == HIST_BUCKETS - 1 ? MAX(hist_upper(i), tally->max)
							       : hist_upper(i),
				.count = tally_bucket(tally, i),
			};
	}
}

static void add_interval(struct row *row, const struct reading *reading, const struct tally *tally)
{
	double half = reading->ci95_half;

	/* The number of samples that hit a target is Poisson. */
	if (reading->sampled && tally->samples)
		half = row->per_run.mean * Z_95 / sqrt((double)tally->samples);
	row->has_ci95 = half > 0 || reading->has_ci95;
	row->ci95[0] = fmax(row->per_run.mean - half, 0);
	row->ci95[1] = row->per_run.mean + half;
}

/*
 * On a shared core, a probe of a user function can take 40% longer a moment after
 * calibration, whose own spread shows none of that.
 */
static double drift_of(const struct row *row)
{
	bool drifts = (!strcmp(row->method, "uprobe") || !strcmp(row->method, "patch")) &&
		      !strcmp(row->metric->unit, "ns");

	return drifts ? row->overhead.per_run / 2 : 0;
}

/* Bursts measure few runs, and one that met an interrupt can then make most of the mean. */
static void add_burst_interval(struct row *row, const struct tally *tally)
{
	double half = Z_95 * hist_deviation(tally) / sqrt((double)(row->measured_cnt ?: 1)) +
		      fmax(row->overhead.spread / 2, drift_of(row) / 2);

	row->has_ci95 = true;
	row->ci95[0] = fmax(row->per_run.mean - half, 0);
	row->ci95[1] = row->per_run.mean + half;
	if (!row->has_value || half <= row->per_run.mean / 2)
		return;
	row->has_value = false;
	row->error = xstrdup("the bursts leave its mean too uncertain to multiply by its runs");
}

static double typical_cost(const struct cost *cost)
{
	return cost->has_range ? fmin((double)cost->p50, cost->mean) : cost->mean;
}

/*
 * Its callees' probes drift too. A cost that is within the drift is known only as a range, which
 * also covers how the runs vary: one preemption can make most of such a mean.
 */
static void add_resolution(struct row *row, const struct tally *tally)
{
	struct cost *cost = &row->per_run;
	double freedom = (double)row->measured_cnt - 1;
	double half;
	double probes =
		row->measured_cnt ? (double)row->value_probes / (double)row->measured_cnt : 0;

	row->resolution = fmax(fmax(drift_of(row), probes / 2), row->overhead.spread);
	if (typical_cost(cost) >= row->resolution)
		return;
	half = row->resolution +
	       (freedom > 0 ? student_t95(freedom) * hist_deviation(tally) / sqrt(freedom) : 0);
	row->ci95[0] = fmin(row->has_ci95 ? row->ci95[0] : INFINITY, fmax(cost->mean - half, 0));
	row->ci95[1] = fmax(row->ci95[1], cost->mean + half);
	row->has_ci95 = true;
}

static char *why_unmeasured(const struct row *row)
{
	enum loss most = 0;

	for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
		if (row->lost[loss] > row->lost[most])
			most = loss;
	}
	if (row->lost[most])
		return xasprintf("no run was measured; most were lost as %s", loss_name(most));
	return xstrdup(
		"no run was measured from its beginning to its end, as when 'every' skips them");
}

static void note_near_overhead(struct row *row)
{
	double typical = typical_cost(&row->per_run);

	if (typical < row->overhead.spread || (!typical && row->overhead.per_run > 0))
		notes_add(&row->notes, NOTE_NEAR_OVERHEAD,
			  "the cost is too small to tell from the probes' own");
	else if (typical < drift_of(row))
		notes_add(
			&row->notes, NOTE_NEAR_OVERHEAD,
			"the cost is under half the probes' own, which can drift that far on a busy machine");
}

/*
 * Whether a total may be estimated from the measured runs. Those that `every` or multiplexing left
 * out do not count against it, since neither depends on what a run costs. Where the count is an
 * estimate, only runs that bursts have measured can stand for the unseen ones.
 */
static bool is_fair_sample(const struct row *row, const struct tally *tally)
{
	__u64 eligible = row->measured_cnt;

	if (2 * row->measured_cnt >= row->run_cnt)
		return true;
	if (row->is_estimate && !tally->extrapolated)
		return false;
	if (tally->extrapolated && !row->measured_cnt)
		return true;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		eligible += loss == LOSS_MULTIPLEXED ? 0 : row->lost[loss];
	/* One long run, such as the outermost of a recursion, says nothing about the lost ones. */
	if (eligible > 2 * row->measured_cnt &&
	    Z_95 * hist_deviation(tally) > row->per_run.mean * sqrt((double)row->measured_cnt))
		return false;
	return (row->measured_cnt >= MIN_FOR_TOTAL || row->is_estimate) &&
	       (double)row->measured_cnt >= MIN_SHARE_FOR_TOTAL * (double)eligible;
}

static void add_self(struct row *row, const struct tally *tally)
{
	double mean = row->per_run.mean;
	double nested = (double)tally->nested / (double)tally->count;

	row->has_self = true;
	row->self_mean = fmin(fmax(mean - (double)tally->callees / (double)tally->count, 0), mean);
	row->has_self_total = row->has_value;
	row->self_total =
		row->self_mean == mean
			? row->value
			: MIN((__u64)round(row->self_mean * (double)row->run_cnt), row->value);
	/* Without callees, `nested` holds only how far the baseline has moved. */
	if (row->overhead.done && nested > mean &&
	    (tally->callees || nested > row->overhead.per_run))
		notes_add(
			&row->notes, NOTE_PROBE_DOMINATED,
			"its callees' probes cost more than what is left, so a small error in their cost is a large one here; probe fewer of them");
}

static void add_costs(struct row *row, const struct reading_pair *pair, bool hist)
{
	const struct reading *reading = pair->reading;
	AUTO(tally_clear)
	struct tally tally = tally_between(&pair->earlier->tally, &reading->tally);

	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		row->lost[loss] = growth(pair->before->lost[loss] + pair->earlier->lost[loss],
					 pair->now->lost[loss] + reading->lost[loss]);
	row->overhead = reading->overhead;
	row->measured_cnt = tally_measured(&tally);
	row->has_samples = reading->sampled;
	row->samples = tally.samples;
	if (row_lacks_samples(row)) {
		row->measured_cnt = 0;
		row->error = xstrdup("no sample fell in it; run for longer");
		return;
	}
	row->has_raw = row->has_value = tally.count || !row->run_cnt;
	row->value_raw = tally_raw(&tally);
	row->value_probes = tally_probes(&tally, &reading->overhead);
	if (!row->has_value)
		row->error = why_unmeasured(row);
	if (!tally.count)
		return;
	row->per_run = tally_cost(&tally, &pair->earlier->tally, &reading->overhead);
	row->has_value = is_fair_sample(row, &tally);
	if (row->has_value)
		row->value = value_of(pair, row);
	else
		row->error = xasprintf("only %llu of its %llu runs could be measured",
				       row->measured_cnt, row->run_cnt);
	add_interval(row, reading, &tally);
	if (row->is_estimate && (tally.extrapolated || !row->has_value))
		add_burst_interval(row, &tally);
	if (pair->now->has_self)
		add_self(row, &tally);
	if (pair->now->adapts_every && tally.extrapolated > row->lost[LOSS_MULTIPLEXED])
		notes_add(
			&row->notes, NOTE_HOT,
			"to keep the probes cheap, only some runs were measured: counts are exact, costs are estimates, and max may be low%s; 'every 1' measures all",
			pair->now->has_unknown_self ? ", and there is no self" : "");
	if (hist)
		add_histogram(row, &tally);
	if (row->overhead.done)
		note_near_overhead(row);
	if (row->overhead.done && drift_of(row))
		add_resolution(row, &tally);
}

/* Whether the target was without probes for some of the time. */
static bool has_unseen_runs(const struct reading_pair *pair)
{
	const struct run_estimate *before = &pair->before->estimate;
	const struct run_estimate *now = &pair->now->estimate;

	return now->unseen_ns > before->unseen_ns || now->revised > before->revised ||
	       now->held != before->held;
}

static void add_estimate(struct row *row, const struct reading_pair *pair)
{
	const struct run_estimate *before = &pair->before->estimate;
	const struct run_estimate *now = &pair->now->estimate;
	const char *unknown;

	row->seen_cnt = growth(before->seen, now->seen);
	notes_add(&row->notes, NOTE_ESTIMATED_RUNS,
		  "the figures are estimated from bursts, since the probes did not fit the budget");
	if (row->metric->source == METRIC_RUNS)
		row->measured_cnt = row->value_raw = row->seen_cnt;
	unknown = run_estimate_interval(before, now, row->run_cnt, row->run_cnt_ci95);
	row->has_runs = row->has_run_cnt_ci95 = !unknown;
	if (!unknown)
		return;
	row->has_value = false;
	free(row->error);
	row->error = xstrdup(unknown);
}

static struct row_hook hook_of(const struct reading_pair *pair)
{
	const struct syscall_cost *before = &pair->earlier->syscall_cost;
	const struct syscall_cost *now = &pair->reading->syscall_cost;
	struct row_hook hook = { pair->now->hook_kind, .cost = pair->reading->hook,
				 .alone.per_run = pair->reading->hook_alone };

	hook.has_syscall_cost = hook.cost.done && pair->reading->has_syscall_cost;
	if (hook.has_syscall_cost) {
		hook.syscall_cost = growth((__u64)before->shared_ns, (__u64)now->shared_ns);
		hook.alone.syscall_cost = growth((__u64)before->alone_ns, (__u64)now->alone_ns);
	}
	return hook;
}

static void add_row(struct report *report, const struct reading_pair *pair)
{
	const struct series *now = pair->now;
	struct row *row = vec_push(&report->rows);
	const char *uncounted = now->error ?: now->target->error;

	row->target = now->target;
	row->metric = pair->reading->metric;
	row->method = now->method;
	row->error = xstrdup(uncounted ?: pair->reading->error);
	notes_merge(&row->notes, &now->target->notes);
	notes_merge(&row->notes, &now->notes);
	if (row->metric->source != METRIC_RUNS)
		row->hook = hook_of(pair);
	for_each_dimension(by)
		row->by[by].dimension = report->view.by[by] ? &dimensions[by] : NULL;
	row->sampled.is_all = now->is_only_sampled;
	if (now->is_only_sampled && !row->error)
		row_add_sampled(row, &pair->before->sampled, &now->sampled);
	if (uncounted || now->is_only_sampled)
		return;
	if (!row->error && reading_is_unproven(pair->reading))
		row->error = xstrdup(COUNTER_UNPROVEN);
	if (row->error && (row->metric->dead || reading_is_unproven(pair->reading)))
		notes_add(&row->notes, NOTE_DEAD_COUNTER, "%s", row->error);
	row->has_runs = true;
	row->run_cnt = growth(pair->before->run_cnt, now->run_cnt);
	row->own_runs =
		growth(growth(pair->before->borrowed_runs, now->borrowed_runs), row->run_cnt);
	row->is_estimate = has_unseen_runs(pair);
	if (!row->error && row->metric->source == METRIC_RUNS) {
		row->has_raw = row->has_value = true;
		row->value = row->value_raw = row->measured_cnt = row->run_cnt;
		row->per_run = (struct cost){ .has_mean = row->run_cnt != 0, .mean = 1 };
	} else if (!row->error) {
		add_costs(row, pair, report->view.hist);
	}
	if (row->is_estimate)
		add_estimate(row, pair);
	row->may_overlap = now->has_unknown_self || now->target->kind->is_span;
	if (now->has_sampled_self &&
	    (row->metric->source == METRIC_TIME || row->metric->source == METRIC_CPU_TIME))
		row_add_sampled(row, &pair->before->sampled, &now->sampled);
	for_each_dimension(by) {
		if (report->view.by[by])
			row_add_slices(row, pair, by);
	}
}

void row_add_hook(struct row *row)
{
	struct row_hook *hook = &row->hook;
	double runs = (double)row->own_runs;

	hook->has_total = hook->cost.done && row->has_value;
	hook->total = row->value + (__u64)round(hook->cost.per_run * runs) + hook->syscall_cost;
	hook->alone.total =
		row->value + (__u64)round(hook->alone.per_run * runs) + hook->alone.syscall_cost;
}

void rows_add(struct report *report, const struct series *before, const struct series *now,
	      __u64 elapsed_ns)
{
	size_t first = report->rows.count;
	struct reading_pair pair = { .before = before ?: &no_series, .now = now };

	for (; pair.index < now->readings.count; pair.index++) {
		struct row *rows;

		pair.reading = &now->readings.items[pair.index];
		pair.earlier = pair.index < pair.before->readings.count
				       ? &pair.before->readings.items[pair.index]
				       : &no_reading;
		add_row(report, &pair);

		/* An insertion sort keeps events of equal order as the user named them. */
		rows = report->rows.items;
		for (size_t i = report->rows.count - 1;
		     i > first && rows[i].metric->order < rows[i - 1].metric->order; i--) {
			struct row moved = rows[i];

			rows[i] = rows[i - 1];
			rows[i - 1] = moved;
		}
	}
	if (report->rows.count > first)
		rows_check_plausible(&report->rows.items[first], report->rows.count - first, now,
				     &(struct limits){ elapsed_ns, report->machine.cpus });
	for (size_t i = first; i < report->rows.count; i++)
		row_add_hook(&report->rows.items[i]);
}

void row_clear(struct row *row)
{
	free(row->error);
	notes_clear(&row->notes);
	vec_free(&row->histogram);
	for_each_dimension(by)
		row_clear_slices(&row->by[by]);
	for (size_t i = 0; i < PLACE_KINDS; i++)
		vec_free(&row->places[i]);
}

size_t report_rows_of_target(const struct report *report, const struct row *first)
{
	const struct row *end = report->rows.items + report->rows.count;
	size_t count = 1;

	while (first + count < end && first[count].target == first->target)
		count++;
	return count;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/row.h"

#include <math.h>
#include <sys/param.h>

#include "perf/liveness.h"
#include "result/estimate.h"
#include "result/heavy_keys.h"
#include "result/histogram.h"
#include "result/plausible.h"
#include "result/sampled.h"

/* Where most runs were not measured, a total needs this many that were. */
#define MIN_FOR_TOTAL 10
/* Lost runs may be unlike measured ones, so the measured must be this share of the two together. */
#define MIN_SHARE_FOR_TOTAL 0.1

/* One metric of one target at two times. Before the start, everything is zero. */
struct pair {
	const struct series *before;
	const struct series *now;
	const struct reading *earlier;
	const struct reading *reading;
	size_t index;
};

static const struct series no_series;
static const struct reading no_reading;
static const struct slice no_slice;

static double probe_cost(const struct tally *tally, const struct calibration *overhead)
{
	return overhead->done ? (double)tally->nested + overhead->per_run * (double)tally->count
			      : 0;
}

static __u64 measured_of(const struct tally *tally)
{
	return growth(tally->extrapolated, tally->count);
}

/* The part of one of the tally's sums that belongs to the runs that were really measured. */
static __u64 measured_part(const struct tally *tally, double sum)
{
	double share = tally->extrapolated ? (double)measured_of(tally) / (double)tally->count : 1;

	return tally->count ? (__u64)round(fmax(sum, 0) * share) : 0;
}

static __u64 raw_of(const struct tally *tally)
{
	return tally->extrapolated ? measured_part(tally, (double)tally->sum) : tally->sum;
}

/* From the raw sum, so that clamping single runs at zero does not bias it. It may be negative. */
static double net_mean(const struct tally *tally, const struct calibration *overhead)
{
	return ((double)tally->sum - probe_cost(tally, overhead)) / (double)tally->count;
}

static struct cost cost_of(const struct tally *tally, const struct tally *before,
			   const struct calibration *overhead)
{
	struct cost cost = { .has_mean = tally->count != 0 };

	if (!cost.has_mean)
		return cost;
	cost.mean = fmax(net_mean(tally, overhead), 0);
	if (!hist_total(tally))
		return cost;
	cost.has_range = true;
	cost.min = tally->min;
	cost.max = tally->max;
	/* Runs that read below zero take nothing from the longest, if that is exactly known. */
	if (!before->count)
		cost.mean = fmax(cost.mean, (double)cost.max / (double)tally->count);
	cost.p50 = hist_percentile(tally, 500);
	cost.p90 = hist_percentile(tally, 900);
	cost.p99 = hist_percentile(tally, 990);
	cost.p999 = hist_percentile(tally, 999);
	return cost;
}

static double total_of(const struct tally *tally, const struct calibration *overhead, __u64 run_cnt)
{
	return tally->count ? round(net_mean(tally, overhead) * (double)run_cnt) : 0;
}

/*
 * An interval's total is its mean times its runs, but those would not add up to the whole run's
 * after rounding. So the difference of the totals since the start is used, if that is within 1.
 */
static __u64 value_of(const struct pair *pair, const struct row *row)
{
	const struct calibration *overhead = &pair->reading->overhead;
	double before = total_of(&pair->earlier->tally, overhead, pair->before->run_cnt);
	double now = total_of(&pair->reading->tally, overhead, pair->now->run_cnt);
	double own = round(row->per_run.mean * (double)row->run_cnt);

	return (__u64)(fabs(now - before - own) <= 1 && now >= before ? now - before : own);
}

static int compare_keys(const void *a, const void *b)
{
	return COMPARE(((const struct row_slice *)a)->key, ((const struct row_slice *)b)->key);
}

/* The most costly first, and "(other)" last whatever it cost. */
static int compare_ranks(const void *left, const void *right)
{
	const struct row_slice *a = left;
	const struct row_slice *b = right;

	return COMPARE(a->key == SLICE_OTHER, b->key == SLICE_OTHER) ?: COMPARE(b->value, a->value) ?: COMPARE(b->run_cnt, a->run_cnt) ?: compare_keys(a, b);
}

void row_sort_slices(struct row_slices *slices)
{
	vec_sort(slices, slices->dimension->ranked ? compare_ranks : compare_keys);
}

static void name_slice(struct row_slice *out, const struct slice *slice,
		       const struct target *target, enum dimension by)
{
	static const char *const keyless[] = { "(other)", "(softirq)", "(unknown)" };
	const char *name = slice->name;

	out->key = slice->key;
	out->source = slice->source;
	out->type = slice->type;
	out->has_key = dimensions[by].return_values || slice->key > SLICE_UNKNOWN;
	if (dimensions[by].return_values)
		name = target_verdict(target, slice->key);
	else if (!out->has_key)
		name = keyless[slice->key - SLICE_OTHER];
	out->name = xstrdup(name);
	out->has_key &= !dimension_rule(by).of_code || slice->key > 0;
}

/* Whether the reading's 0 comes from a counter that may not work. */
static bool is_unproven(const struct reading *reading)
{
	return reading->metric->unproven && reading->tally.count && !reading->tally.sum;
}

static struct row_slice slice_between(const struct row *row, const struct pair *pair,
				      const struct slice *before, const struct slice *now,
				      bool sampled)
{
	struct row_slice slice = { .has_runs = !sampled, .packets = now->packets };
	AUTO(tally_clear) struct tally tally = {};

	slice.run_cnt = sampled ? 0 : growth(before->run_cnt, now->run_cnt);
	if (row->metric->source == METRIC_RUNS) {
		slice.has_value = row->has_value && !sampled;
		slice.value = slice.run_cnt;
	}
	if (row->metric->source == METRIC_RUNS || pair->reading->error ||
	    is_unproven(pair->reading))
		return slice;
	tally = tally_between(&before->tallies[pair->index], &now->tallies[pair->index]);
	slice.value_raw = raw_of(&tally);
	if (sampled) {
		/* The key gets the same share of the row's total as it has of the samples. */
		slice.has_value = row->has_value && row->value_raw;
		if (slice.has_value)
			slice.value = (__u64)round((double)tally.sum / (double)row->value_raw *
						   (double)row->value);
		return slice;
	}
	slice.measured_cnt = measured_of(&tally);
	slice.value_probes = measured_part(&tally, probe_cost(&tally, &pair->reading->overhead));
	slice.per_run = cost_of(&tally, &before->tallies[pair->index], &pair->reading->overhead);
	slice.has_value = row->has_value && slice.per_run.has_mean;
	if (slice.has_value)
		slice.value = (__u64)round(slice.per_run.mean * (double)slice.run_cnt);
	return slice;
}

/* A stage has runs of its own, if they were counted. A map has those of its row. */
static void add_code_counts(const struct row *row, enum dimension by, const struct slice *before,
			    const struct slice *now, struct row_slice *part)
{
	double runs = (double)row->run_cnt;

	if (dimensions[by].of_calls) {
		part->has_calls = now->is_counted && runs;
		part->calls =
			part->has_calls ? (double)growth(before->calls, now->calls) / runs : 0;
	} else {
		part->has_runs = now->is_counted;
		part->run_cnt = part->has_runs ? growth(before->run_cnt, now->run_cnt) : 0;
		part->runs_half = Z_95 * sqrt(fmax(now->runs_variance - before->runs_variance, 0));
		runs = (double)part->run_cnt;
	}
	if (row->metric->source == METRIC_RUNS) {
		part->has_value = part->has_runs;
		part->value = part->run_cnt;
	} else if (row->has_samples && !part->value_raw) {
		part->has_value = false;
	}
	part->per_run.has_mean = part->has_value && runs;
	part->per_run.mean = part->per_run.has_mean ? (double)part->value / runs : 0;
}

/* A key's count has the doubt of the whole count, besides that of its share. */
static void add_slice_interval(struct row_slice *slice, const struct row *row, double variance)
{
	double runs = (double)row->run_cnt;

	slice->has_runs &= row->has_runs;
	if (!slice->has_runs)
		return;
	slice->runs_half = Z_95 * sqrt(fmax(variance, 0)) +
			   fmax(runs - row->run_cnt_ci95[0], row->run_cnt_ci95[1] - runs) *
				   (double)slice->run_cnt / runs;
}

static void add_slice(struct row *row, const struct pair *pair, enum dimension by,
		      const struct slice *before, const struct slice *now)
{
	bool sampled = pair->now->by[by].sampled;
	struct row_slice part = slice_between(row, pair, before, now, sampled);

	if (dimension_rule(by).of_code)
		add_code_counts(row, by, before, now, &part);
	if (!part.run_cnt && !part.calls && !(sampled && part.value_raw))
		return;
	if (row->is_estimate)
		add_slice_interval(&part, row, now->runs_variance - before->runs_variance);
	name_slice(&part, now, row->target, by);
	row->by[by].has_packets |= part.packets != 0;
	*vec_push(&row->by[by]) = part;
}

static void add_slices(struct row *row, const struct pair *pair, enum dimension by)
{
	struct dimension_rule rule = dimension_rule(by);
	AUTO_FREE bool *is_heavy = heavy_keys(pair->before, pair->now, by, rule.keys ?: SIZE_MAX);
	const struct slices *now = &pair->now->by[by];
	struct row_slices *out = &row->by[by];
	AUTO(slices_clear) struct slices rest_before = {};
	AUTO(slices_clear) struct slices rest_now = {};

	out->form = now->form;
	vec_for(slice, now) {
		const struct slice *earlier =
			slices_find(&pair->before->by[by], slice->key) ?: &no_slice;

		if (is_heavy[slice - now->items] && (slice->key != SLICE_OTHER || rule.no_other)) {
			add_slice(row, pair, by, earlier, slice);
			continue;
		}
		slice_merge(slices_get(&rest_before, SLICE_OTHER), earlier);
		slice_merge(slices_get(&rest_now, SLICE_OTHER), slice);
	}
	if (rest_now.count && !rule.no_other)
		add_slice(row, pair, by, rest_before.items, rest_now.items);
	else if (rest_now.count && rest_now.items->run_cnt > rest_before.items->run_cnt)
		notes_add(&row->notes, NOTE_PARTIAL_BREAKDOWN,
			  "%s shows only the %u values with the most runs or cost",
			  dimensions[by].keyword, rule.keys);
	row_sort_slices(out);
	out->known = out->count || !row->run_cnt ||
		     (now->sampled && row->has_value && row->metric->source != METRIC_RUNS);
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
	return xstrdup("no run was measured from its beginning to its end");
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

static void add_costs(struct row *row, const struct pair *pair, bool hist)
{
	const struct reading *reading = pair->reading;
	AUTO(tally_clear)
	struct tally tally = tally_between(&pair->earlier->tally, &reading->tally);

	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		row->lost[loss] = growth(pair->before->lost[loss] + pair->earlier->lost[loss],
					 pair->now->lost[loss] + reading->lost[loss]);
	row->overhead = reading->overhead;
	row->measured_cnt = measured_of(&tally);
	row->has_samples = reading->sampled;
	row->samples = tally.samples;
	if (row_lacks_samples(row)) {
		row->measured_cnt = 0;
		row->error = xstrdup("no sample fell in it; run for longer");
		return;
	}
	row->has_raw = row->has_value = tally.count || !row->run_cnt;
	row->value_raw = raw_of(&tally);
	row->value_probes = measured_part(&tally, probe_cost(&tally, &reading->overhead));
	if (!row->has_value)
		row->error = why_unmeasured(row);
	if (!tally.count)
		return;
	row->per_run = cost_of(&tally, &pair->earlier->tally, &reading->overhead);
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
static bool has_unseen_runs(const struct pair *pair)
{
	const struct run_estimate *before = &pair->before->estimate;
	const struct run_estimate *now = &pair->now->estimate;

	return now->unseen_ns > before->unseen_ns || now->revised > before->revised ||
	       now->held != before->held;
}

static void add_estimate(struct row *row, const struct pair *pair)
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

static struct row_hook hook_of(const struct pair *pair)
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

static void add_row(struct report *report, const struct pair *pair)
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
	if (!row->error && is_unproven(pair->reading))
		row->error = xstrdup(COUNTER_UNPROVEN);
	if (row->error && (row->metric->dead || is_unproven(pair->reading)))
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
			add_slices(row, pair, by);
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
	struct pair pair = { .before = before ?: &no_series, .now = now };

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

char *row_slice_key(const struct row_slices *slices, const struct row_slice *slice)
{
	if (!slice->has_key)
		return NULL;
	if (slices->form == KEY_AS_NUMBER || slices->form == KEY_AS_UNSIGNED)
		return xasprintf(slices->form == KEY_AS_NUMBER ? "%lld" : "%llu", slice->key);
	return xstrdup(slices->form == KEY_AS_NAME ? slice->name : slice->source);
}

void row_clear_slices(struct row_slices *slices)
{
	vec_for(slice, slices)
		free(slice->name);
	free(slices->items);
	*slices = (struct row_slices){ .dimension = slices->dimension };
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

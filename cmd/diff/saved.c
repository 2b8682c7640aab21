// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/saved.h"

#include <math.h>

#include "diff/comparison.h"
#include "result/estimate.h"

#define MIN_PERIODS 3
#define MIN_RUNS 5

/*
 * A million runs pin down the mean of one measurement, but not that of the next: clock speed, code
 * layout and neighbours differ. All are fractions of the cost. bpfprof-diff(8) states them.
 */
struct allowance {
	double drift; /* between measurements */
	double assumed_drift; /* the same, where the rows show nothing of their noise */
	double assumed_deviation; /* of a single run, in that case */
};

static const struct allowance for_steady = { 0, 0.01, 0.05 };
static const struct allowance for_timing = { 0.03, 0.05, 0.5 };

void saved_clear(struct saved *saved)
{
	vec_for(row, &saved->rows) {
		free(row->metric);
		free(row->method);
		free(row->error);
		free(row->period);
		vec_free(&row->by_ret);
		for (size_t i = 0; i < CODE_KINDS; i++)
			vec_free(&row->code[i]);
	}
	vec_free(&saved->rows);
	targets_clear(&saved->targets);
	names_clear(&saved->names);
}

/* A run that began in one interval may be the only one that is measured in the next. */
static double weight_of(const struct saved_row *row)
{
	return isnan(row->mean) ? 0 : row->runs ?: row->measured;
}

/*
 * Takes the runs to lie evenly between the percentiles. Whatever of the mean that leaves
 * unexplained comes from the tail, and is put at the maximum, where it varies most.
 */
static double run_variance(const struct saved_row *row)
{
	const double edges[] = { row->min, row->p50, row->p90, row->p99, row->p99 };
	static const double shares[] = { 0.5, 0.4, 0.09, 0.01 };
	double reach = fmax(row->max - row->mean, 0);
	double unexplained = 0;
	double variance = 0;

	for (size_t i = 0; i < ARRAY_SIZE(shares); i++) {
		double low = edges[i] - row->mean;
		double high = edges[i + 1] - row->mean;

		unexplained -= shares[i] * (low + high) / 2;
		variance += shares[i] * (low * low + low * high + high * high) / 3;
	}
	return variance + reach * fmax(unexplained, reach / row->measured);
}

/* From what the row itself shows, or NAN. */
static double row_half_width(const struct saved_row *row)
{
	if (!isnan(row->ci95_half))
		return row->ci95_half;
	if (row->measured < MIN_RUNS || isnan(row->max))
		return NAN;
	return student_t95(row->measured - 1) * sqrt(run_variance(row) / row->measured);
}

static double half_width_within(const struct saved_row *rows, size_t count, double runs,
				const struct allowance *allowance, bool *assumed)
{
	double sum = 0;

	for (const struct saved_row *row = rows; row < rows + count; row++) {
		double half;

		if (!weight_of(row))
			continue;
		half = row_half_width(row);
		if (isnan(half)) {
			*assumed = true;
			half = student_t95(INFINITY) * allowance->assumed_deviation *
			       hypot(row->mean, row->overhead) / sqrt(fmax(row->measured, 1));
		}
		sum = hypot(sum, half * weight_of(row) / runs);
	}
	return sum;
}

/* From how the periods differ, each weighted by its runs. NAN if there are too few. */
static double half_width_between(const struct saved_row *rows, size_t count, double runs,
				 struct saved_cost *cost)
{
	double periods = 0;
	double sum = 0;

	for (size_t i = 0; i < count;) {
		const char *period = rows[i].period;
		double residual = 0;
		size_t members = 0;

		for (; i < count && !strcmp(rows[i].period, period); i++) {
			if (!weight_of(&rows[i]))
				continue;
			residual += (rows[i].mean - cost->mean) * weight_of(&rows[i]) / runs;
			members++;
		}
		cost->summed |= members > 1;
		periods += members > 0;
		sum = hypot(sum, residual);
	}
	if (periods < MIN_PERIODS)
		return NAN;
	return student_t95(periods - 1) * sum * sqrt(periods / (periods - 1));
}

/*
 * A row is near_overhead if its typical run is within the error of the correction, so that error is
 * at least as large as that run. A uprobe's trap can also drift by half its cost after calibration.
 */
static double bias_of(const struct saved_row *row)
{
	bool drifts = !strcmp(row->method, "uprobe") && !row->steady;

	if (!row->near_overhead)
		return 0;
	return fmax(fmin(row->p50, row->mean),
		    fmax(row->overhead_spread, drifts ? row->overhead / 2 : 0));
}

struct saved_cost saved_cost_of(const struct saved_row *rows, size_t count)
{
	const struct allowance *allowance = rows->steady ? &for_steady : &for_timing;
	struct saved_cost cost = {};
	double overhead = 0;
	double runs = 0;
	double half;
	double drift;

	for (const struct saved_row *row = rows; row < rows + count; row++) {
		if (!weight_of(row))
			continue;
		runs += weight_of(row);
		cost.mean += weight_of(row) * row->mean;
		cost.bias += weight_of(row) * (bias_of(row) + row->resolution);
		cost.near_overhead |= row->near_overhead;
		/* A benchmark runs its baseline in step with the program, so both drift as one. */
		if (strcmp(row->method, "test_run") != 0)
			overhead += weight_of(row) * row->overhead;
	}
	if (!runs)
		return (struct saved_cost){ .mean = NAN, .half_width = NAN };
	cost.mean /= runs;
	cost.bias /= runs;
	half = half_width_between(rows, count, runs, &cost);
	if (isnan(half))
		half = half_width_within(rows, count, runs, allowance, &cost.assumed);
	drift = cost.assumed ? allowance->assumed_drift : allowance->drift;
	cost.half_width = hypot(half, drift * hypot(cost.mean, overhead / runs));
	return cost;
}

static void narrow_to_return(struct saved_row *row, __s64 ret)
{
	row->mean = row->max = NAN;
	row->ci95_half = row->exact ? row->ci95_half : NAN;
	vec_for(part, &row->by_ret) {
		if (part->ret != ret)
			continue;
		row->measured = row->runs ? row->measured * part->runs / row->runs : 0;
		row->runs = part->runs;
		row->mean = part->mean;
		row->min = part->min;
		row->p50 = part->p50;
		row->p90 = part->p90;
		row->p99 = part->p99;
		row->p999 = part->p999;
		row->max = part->max;
	}
}

/* The cost below which that share of the runs lies, with the runs even between the percentiles. */
static double quantile(const struct saved_row *row, double share)
{
	double p999 = isnan(row->p999) ? row->p99 + 0.9 * (row->max - row->p99) : row->p999;
	const double costs[] = { row->min, row->p50, row->p90, row->p99, p999, row->max };
	static const double shares[] = { 0, 0.5, 0.9, 0.99, 0.999, 1 };
	size_t i = 1;

	share = fmin(fmax(share, 0), 1);
	while (shares[i] < share)
		i++;
	return costs[i - 1] +
	       (costs[i] - costs[i - 1]) * (share - shares[i - 1]) / (shares[i] - shares[i - 1]);
}

/* How many runs fall below a percentile is binomial, which gives an interval of ranks. */
static void narrow_to_percentile(struct saved_row *row, double share)
{
	double reach = Z_95 * sqrt(share * (1 - share) / fmax(row->measured, 1));

	row->mean = isnan(row->max) || isnan(row->mean) ? NAN : quantile(row, share);
	if (row->exact)
		return;
	row->ci95_half = (quantile(row, share + reach) - quantile(row, share - reach)) / 2;
	row->resolution = row->mean < 2 * HIST_STEPS ? 0 : row->mean / (2 * HIST_STEPS);
}

struct saved_cost saved_cost_by(const struct saved_row *rows, size_t count, enum stat_id stat,
				const __s64 *ret)
{
	static const double shares[] = { [STAT_P50] = 0.5, [STAT_P99] = 0.99, [STAT_P999] = 0.999 };
	AUTO_FREE struct saved_row *narrowed = xmemdup(rows, count * sizeof(*rows));

	if (!count)
		return (struct saved_cost){ .mean = NAN, .half_width = NAN };
	for (struct saved_row *row = narrowed; row < narrowed + count; row++) {
		if (ret)
			narrow_to_return(row, *ret);
		if (stat == STAT_P999 && isnan(row->p999))
			row->mean = NAN;
		else if (stat != STAT_MEAN)
			narrow_to_percentile(row, shares[stat]);
	}
	return saved_cost_of(narrowed, count);
}

struct saved_cost saved_runs_of(const struct saved_row *rows, size_t count, size_t *periods)
{
	struct saved_cost runs = { .mean = count ? 0 : NAN };

	*periods = 0;
	for (const struct saved_row *row = rows; row && row < rows + count; row++) {
		*periods += row == rows || strcmp(row[-1].period, row->period) != 0;
		runs.mean += row->has_runs ? row->runs : NAN;
		runs.half_width += row->runs_half;
	}
	return runs;
}

struct code_costs saved_code_of(const struct saved_row *rows, size_t count, enum code_kind kind)
{
	struct code_costs all = { .has_exact_counts =
					  count == 1 && rows->exact && !rows->ci95_half };
	double runs = 0;

	for (const struct saved_row *row = rows; row < rows + count; row++)
		runs += row->code[kind].known ? row->runs : 0;
	for (const struct saved_row *row = rows; row < rows + count; row++) {
		all.known |= row->code[kind].known;
		all.sample_cost = fmax(all.sample_cost,
				       row->code[kind].sample_cost * row->runs / (runs ?: 1));
		vec_for(entry, &row->code[kind]) {
			struct code_cost *sum = code_costs_get(&all, entry->name, entry->type);

			sum->cost += entry->cost * (row->runs / runs);
			sum->count += entry->count * (row->runs / runs);
			if (all.count == SAVED_MAX_CODE_COSTS)
				return all;
		}
	}
	return all;
}

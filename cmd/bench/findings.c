// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/findings.h"

#include <math.h>

#include "method/plan.h"

#define TIGHT 0.005
#define TIGHT_FOR_VERDICT 0.02
#define TIGHT_BLOCKS 10
/* Two programs that do the same work differ by this much however long they run. */
#define RESOLUTION_OF_BASELINE 0.01
#define STEADY_RESOLUTION 0.1
#define STEADY_RESOLUTION_OF_COST 0.0002
#define NOTABLE_OUTLIERS 0.1
#define NOTABLE_STEADY_OUTLIERS 0.02

struct bench_share *bench_share_of(struct bench_side *side, __s64 ret)
{
	struct bench_share *added;

	if (side->many_returns)
		return NULL;
	vec_for(share, &side->shares) {
		if (share->ret == ret)
			return share;
	}
	side->many_returns = side->shares.count == BENCH_MAX_RETURNS;
	if (side->many_returns)
		return NULL;
	added = vec_push(&side->shares);
	added->ret = ret;
	return added;
}

const struct bench_share *bench_find_share(const struct bench_side *side, __s64 ret)
{
	vec_for(share, &side->shares) {
		if (share->ret == ret)
			return share;
	}
	return NULL;
}

/* NAN without a run in that block. */
static double latest_cost(const struct bench_share *share, size_t metric)
{
	double runs;

	if (!share)
		return NAN;
	runs = share->sums[metric].runs - share->earlier[metric].runs;
	return runs ? (share->sums[metric].cost - share->earlier[metric].cost) / runs : NAN;
}

static void add_block_of_shares(struct bench *bench, size_t metric)
{
	vec_for(share, &bench->sides[1].shares) {
		double difference = latest_cost(share, metric) -
				    latest_cost(bench_find_share(bench->sides, share->ret), metric);

		if (!isnan(difference))
			estimate_add(&share->differences[metric], difference);
	}
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		vec_for(share, &bench->sides[i].shares)
			share->earlier[metric] = share->sums[metric];
	}
}

void bench_add_block(struct bench *bench, size_t metric, const struct bench_block *block)
{
	log_debug("a block of %s: %.1f and %.1f", bench->metrics.items[metric].name,
		  block->costs[0] / block->runs, block->costs[1] / block->runs);
	add_block_of_shares(bench, metric);
	estimate_add(&bench->baselines[metric], block->baseline / block->runs);
	estimate_add(&bench->differences[metric],
		     (block->costs[1] - block->costs[0]) / block->runs);
	for (size_t i = 0; i < bench->side_count; i++) {
		struct bench_side *side = &bench->sides[i];

		side->measured[metric] += block->runs;
		estimate_add(&side->costs[metric], block->costs[i] / block->runs);
		estimate_add(&side->untrimmed[metric], block->untrimmed[i] / block->runs);
	}
}

void bench_forget(struct bench *bench)
{
	memset(bench->baselines, 0, sizeof(bench->baselines));
	memset(bench->differences, 0, sizeof(bench->differences));
	for (struct bench_side *side = bench->sides; side < bench->sides + BENCH_SIDES; side++) {
		side->runs = 0;
		memset(side->measured, 0, sizeof(side->measured));
		memset(side->costs, 0, sizeof(side->costs));
		memset(side->untrimmed, 0, sizeof(side->untrimmed));
		vec_for(share, &side->shares)
			*share = (struct bench_share){ .ret = share->ret, .inputs = share->inputs };
	}
}

static double resolution(const struct bench *bench, size_t metric)
{
	if (bench->steady[metric])
		return fmax(STEADY_RESOLUTION,
			    STEADY_RESOLUTION_OF_COST * bench->sides->costs[metric].mean);
	return RESOLUTION_OF_BASELINE * bench->baselines[metric].mean;
}

double bench_half_width(const struct bench *bench, size_t metric)
{
	double half = estimate_half_width(bench->side_count > 1 ? &bench->differences[metric]
								: &bench->sides->costs[metric]);

	return isnan(half) ? NAN : fmax(half, resolution(bench, metric));
}

double bench_share_half_width(const struct bench *bench, const struct bench_share *share,
			      size_t metric)
{
	double half = estimate_half_width(&share->differences[metric]);

	return isnan(half) ? NAN : fmax(half, resolution(bench, metric));
}

bool bench_is_tight(const struct bench *bench, size_t metric)
{
	const struct estimate *cost = &bench->sides->costs[metric];

	vec_for(share, &bench->sides[1].shares) {
		const struct bench_sum *sum = &share->sums[metric];

		if (bench->judges_verdicts &&
		    bench_share_half_width(bench, share, metric) >
			    fmax(TIGHT_FOR_VERDICT * sum->cost / sum->runs,
				 resolution(bench, metric)))
			return false;
	}
	return cost->count >= TIGHT_BLOCKS &&
	       bench_half_width(bench, metric) <=
		       fmax(TIGHT * cost->mean, resolution(bench, metric));
}

bool bench_is_measured(const struct bench *bench, size_t metric)
{
	return !bench->missing[metric] && bench->baselines[metric].count;
}

bool bench_shows(const struct bench *bench, size_t metric)
{
	if (bench->is_callee)
		return metric_is_from_load(&bench->metrics.items[metric]);
	return !bench->missing[metric] || !metric_is_optional(&bench->metrics, metric);
}

void bench_note_outliers(const struct bench *bench, const struct bench_side *side, size_t metric,
			 struct notes *notes)
{
	const struct estimate *untrimmed = &side->untrimmed[metric];
	double cost = side->costs[metric].mean;
	bool steady = bench->steady[metric];

	if (untrimmed->mean - estimate_half_width(untrimmed) - resolution(bench, metric) >
	    fabs(cost) * (1 + (steady ? NOTABLE_STEADY_OUTLIERS : NOTABLE_OUTLIERS)))
		notes_add(
			notes, NOTE_OUTLIERS,
			"%s is %.1f with outliers left in: the machine is busy, or rare runs cost much more",
			bench->metrics.items[metric].name, untrimmed->mean);
}

/* The tally from which a report gets this cost. */
static struct tally tally_of(double runs, double cost, double baseline)
{
	return (struct tally){ .count = (__u64)runs,
			       .sum = (__u64)round(fmax(runs * baseline + cost, 0)) };
}

static void add_reading(const struct bench *bench, size_t metric, struct series *series)
{
	const struct bench_side *side = bench->sides;
	const struct estimate *baseline = &bench->baselines[metric];
	struct reading *reading = series_add(series, &bench->metrics.items[metric]);
	double runs = side->measured[metric];
	double half = bench_half_width(bench, metric);

	reading->error = xstrdup(bench->missing[metric]);
	if (!bench_is_measured(bench, metric))
		return;
	reading->tally = tally_of(runs, runs * side->costs[metric].mean, baseline->mean);
	reading->overhead = (struct calibration){ .done = true, .per_run = baseline->mean };
	reading->has_ci95 = !isnan(half);
	if (reading->has_ci95) {
		reading->ci95_half = half;
		/* The baseline runs in step with the program, so only what they do not share
		 * counts. */
		reading->overhead.spread = fmin(estimate_deviation(baseline), half);
	}
	for (size_t i = 0; i < series->by[BY_RET].count; i++) {
		const struct bench_sum *sum = &side->shares.items[i].sums[metric];

		series->by[BY_RET].items[i].tallies[series->readings.count - 1] =
			tally_of(sum->runs, sum->cost, baseline->mean);
	}
	bench_note_outliers(bench, side, metric, &series->notes);
}

void bench_to_snapshot(const struct bench *bench, struct snapshot *snapshot)
{
	const struct bench_side *side = bench->sides;
	struct series *series = snapshot_add(snapshot, side->target, "test_run");

	snapshot->elapsed_ns = bench->elapsed_ns;
	notes_merge(&snapshot->notes, &bench->notes);
	notes_merge(&series->notes, &side->notes);
	series->run_cnt = bench->inputs + side->runs;
	if (side->many_returns)
		notes_add(&series->notes, NOTE_MANY_RETURNS, MANY_RETURNS_NOTE, BENCH_MAX_RETURNS);
	for (size_t i = 0; !side->many_returns && i < side->shares.count; i++) {
		const struct bench_share *share = &side->shares.items[i];
		struct slice *slice = slices_get(&series->by[BY_RET], share->ret);

		slice->run_cnt = share->inputs + share->runs;
		slice->packets = bench->has_packets ? share->inputs : 0;
	}
	for (size_t metric = 0; metric < bench->metrics.count; metric++) {
		if (bench_shows(bench, metric) &&
		    bench->metrics.items[metric].source != METRIC_EXACT)
			add_reading(bench, metric, series);
	}
}

void bench_clear(struct bench *bench)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		free(bench->missing[i]);
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		vec_free(&bench->sides[i].shares);
		notes_clear(&bench->sides[i].notes);
		notes_clear(&bench->sides[i].count_notes);
		free(bench->sides[i].count_error);
		for (size_t metric = 0; metric < EXACT_COUNT; metric++)
			exact_clear(&bench->sides[i].exact[metric]);
	}
	notes_clear(&bench->notes);
}

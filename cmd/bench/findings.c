// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/findings.h"

#include <math.h>
#include <sys/param.h>

#include "method/plan.h"

#define TIGHT 0.005
/* The usual share for a trimmed mean (Tukey and McLaughlin, Yuen). */
#define TRIMMED_AT_EACH_END 0.2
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

/*
 * About one load in 50 lands where it runs up to twice as long, which would hide any change in a
 * plain mean of a few blocks. But where blocks sample the inputs, a costly one may be the inputs'.
 */
static size_t trimmed_of(const struct bench *bench, size_t count)
{
	return bench->is_sampled ? 0 : (size_t)(TRIMMED_AT_EACH_END * (double)count);
}

/* What the interval is about: the cost of one side, or the difference between two. */
static double value_of(const struct bench *bench, const struct bench_block *block)
{
	return (bench->side_count > 1 ? block->costs[1] - block->costs[0] : block->costs[0]) /
	       block->runs;
}

static int compare_blocks(const void *a, const void *b, void *values)
{
	return COMPARE(((double *)values)[*(const size_t *)a],
		       ((double *)values)[*(const size_t *)b]);
}

/* By block. The caller frees them. */
static double *values_of(const struct bench *bench, size_t metric)
{
	double *values = xcalloc(bench->blocks[metric].count + 1, sizeof(*values));

	for (size_t i = 0; i < bench->blocks[metric].count; i++)
		values[i] = value_of(bench, &bench->blocks[metric].items[i]);
	return values;
}

static void add_to_side(struct bench_side *side, size_t metric, size_t index, double runs,
			double cost)
{
	side->measured[metric] += runs;
	estimate_add(&side->costs[metric], cost / runs);
	vec_for(share, &side->shares) {
		share->sums[metric].runs += share->blocks[metric].items[index].runs;
		share->sums[metric].cost += share->blocks[metric].items[index].cost;
	}
}

/* Both sides and all their return values leave out the same blocks, so that their figures add up.
 */
void bench_add_block(struct bench *bench, size_t metric, const struct bench_block *added)
{
	size_t count = bench->blocks[metric].count + 1;
	size_t trimmed = trimmed_of(bench, count);
	AUTO_FREE size_t *order = xcalloc(count, sizeof(*order));
	AUTO_FREE double *values = NULL;

	*vec_push(&bench->blocks[metric]) = *added;
	estimate_add(&bench->baselines[metric], added->baseline / added->runs);
	for (size_t i = 0; i < bench->side_count; i++) {
		struct bench_side *side = &bench->sides[i];

		estimate_add(&side->untrimmed[metric], added->untrimmed[i] / added->runs);
		side->measured[metric] = 0;
		side->costs[metric] = (struct estimate){};
		vec_for(share, &side->shares) {
			while (share->blocks[metric].count < count)
				vec_push(&share->blocks[metric]);
			share->blocks[metric].items[count - 1] = share->latest[metric];
			share->sums[metric] = share->latest[metric] = (struct bench_sum){};
		}
	}
	values = values_of(bench, metric);
	for (size_t i = 0; i < count; i++)
		order[i] = i;
	qsort_r(order, count, sizeof(*order), compare_blocks, values);
	for (size_t rank = trimmed; rank < count - trimmed; rank++) {
		const struct bench_block *block = &bench->blocks[metric].items[order[rank]];

		for (size_t i = 0; i < bench->side_count; i++)
			add_to_side(&bench->sides[i], metric, order[rank], block->runs,
				    block->costs[i]);
	}
}

void bench_forget(struct bench *bench)
{
	memset(bench->baselines, 0, sizeof(bench->baselines));
	for (size_t metric = 0; metric < METRIC_SLOTS; metric++)
		vec_free(&bench->blocks[metric]);
	for (struct bench_side *side = bench->sides; side < bench->sides + BENCH_SIDES; side++) {
		side->runs = 0;
		breakdown_clear(&side->time);
		notes_clear(&side->time_notes);
		memset(side->measured, 0, sizeof(side->measured));
		memset(side->costs, 0, sizeof(side->costs));
		memset(side->untrimmed, 0, sizeof(side->untrimmed));
		vec_for(share, &side->shares) {
			for (size_t metric = 0; metric < METRIC_SLOTS; metric++)
				vec_free(&share->blocks[metric]);
			*share = (struct bench_share){ .ret = share->ret, .inputs = share->inputs };
		}
	}
}

static double resolution(const struct bench *bench, size_t metric)
{
	if (bench->steady[metric])
		return fmax(STEADY_RESOLUTION,
			    STEADY_RESOLUTION_OF_COST * bench->sides->costs[metric].mean);
	return RESOLUTION_OF_BASELINE * bench->baselines[metric].mean;
}

static double noise_of(const struct bench *bench, size_t metric)
{
	AUTO_FREE double *values = values_of(bench, metric);
	size_t count = bench->blocks[metric].count;

	return trimmed_half_width(values, count, trimmed_of(bench, count));
}

static double noise_of_share(const struct bench *bench, const struct bench_share *share,
			     size_t metric)
{
	const struct bench_share *old = bench_find_share(bench->sides, share->ret);
	size_t blocks = old ? MIN(old->blocks[metric].count, share->blocks[metric].count) : 0;
	AUTO_FREE double *values = xcalloc(blocks + 1, sizeof(*values));
	size_t count = 0;

	for (size_t i = 0; i < blocks; i++) {
		const struct bench_sum *before = &old->blocks[metric].items[i];
		const struct bench_sum *after = &share->blocks[metric].items[i];

		if (before->runs && after->runs)
			values[count++] = after->cost / after->runs - before->cost / before->runs;
	}
	return trimmed_half_width(values, count, trimmed_of(bench, count));
}

/*
 * Student's interval alone would call a file different from itself once in 20, and more often since
 * a run ends when the interval happens to be narrow. So the noise at which it ends is added in
 * full.
 */
static double widened(const struct bench *bench, size_t metric, double noise, double cost)
{
	if (isnan(noise))
		return NAN;
	if (bench->steady[metric])
		return fmax(noise, resolution(bench, metric));
	return noise + resolution(bench, metric) + TIGHT * fabs(cost);
}

double bench_half_width(const struct bench *bench, size_t metric)
{
	return widened(bench, metric, noise_of(bench, metric), bench->sides->costs[metric].mean);
}

double bench_share_half_width(const struct bench *bench, const struct bench_share *share,
			      size_t metric)
{
	const struct bench_sum *sum = &share->sums[metric];

	return widened(bench, metric, noise_of_share(bench, share, metric), sum->cost / sum->runs);
}

static bool clearly_fails(const struct bench *bench, size_t metric)
{
	double old = bench->sides[0].costs[metric].mean;

	return bench->sides[1].costs[metric].mean - bench_half_width(bench, metric) >
	       fabs(old) * (1 + bench->threshold);
}

bool bench_is_tight(const struct bench *bench, size_t metric)
{
	if (bench->blocks[metric].count < TIGHT_BLOCKS)
		return false;
	if (bench->times_only_to_judge && clearly_fails(bench, metric))
		return true;
	vec_for(share, &bench->sides[1].shares) {
		const struct bench_sum *sum = &share->sums[metric];

		if (bench->judges_verdicts &&
		    noise_of_share(bench, share, metric) >
			    fmax(TIGHT_FOR_VERDICT * sum->cost / sum->runs,
				 resolution(bench, metric)))
			return false;
	}
	return noise_of(bench, metric) <=
	       fmax(TIGHT * bench->sides->costs[metric].mean, resolution(bench, metric));
}

bool bench_is_measured(const struct bench *bench, size_t metric)
{
	return !bench->missing[metric] && bench->baselines[metric].count;
}

const struct breakdown *bench_breakdown(const struct bench_side *side, const struct metric *metric)
{
	if (metric_is_counted(metric))
		return &side->exact[metric->config[0]].where;
	return metric->source == METRIC_TIME ? &side->time : NULL;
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

		slices_get(&series->by[BY_RET], side->shares.items[i].ret)
			->tallies[series->readings.count - 1] =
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
	bench_forget(bench);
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

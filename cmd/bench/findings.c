// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/findings.h"

#include <math.h>

#include "method/plan.h"

#define TIGHT 0.005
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

void bench_add_block(struct bench *bench, size_t metric, const struct bench_block *block)
{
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

bool bench_is_tight(const struct bench *bench, size_t metric)
{
	const struct estimate *cost = &bench->sides->costs[metric];

	return cost->count >= TIGHT_BLOCKS &&
	       bench_half_width(bench, metric) <=
		       fmax(TIGHT * cost->mean, resolution(bench, metric));
}

static bool is_measured(const struct bench *bench, size_t metric)
{
	return !bench->missing[metric] && bench->baselines[metric].count;
}

/* A default metric that the machine lacks is left out without a word. */
static bool is_shown(const struct bench *bench, size_t metric)
{
	return !bench->missing[metric] || !metric_is_optional(&bench->metrics, metric);
}

static void note_outliers(const struct bench *bench, const struct bench_side *side, size_t metric,
			  const char *who, struct notes *notes)
{
	const struct estimate *untrimmed = &side->untrimmed[metric];
	double cost = side->costs[metric].mean;
	bool steady = bench->steady[metric];

	if (untrimmed->mean - estimate_half_width(untrimmed) - resolution(bench, metric) >
	    fabs(cost) * (1 + (steady ? NOTABLE_STEADY_OUTLIERS : NOTABLE_OUTLIERS)))
		notes_add(
			notes, NOTE_OUTLIERS,
			"%s%s is %.1f with outliers left in: the machine is busy, or rare runs cost much more",
			who, bench->metrics.items[metric].name, untrimmed->mean);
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
	if (!is_measured(bench, metric))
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
	note_outliers(bench, side, metric, "", &series->notes);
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
		notes_add(&series->notes, NOTE_MANY_RETURNS,
			  "the program returns more than %d different values, which are not listed",
			  BENCH_MAX_RETURNS);
	for (size_t i = 0; !side->many_returns && i < side->shares.count; i++) {
		const struct bench_share *share = &side->shares.items[i];
		struct slice *slice = slices_get(&series->by[BY_RET], share->ret);

		slice->run_cnt = share->inputs + share->runs;
		slice->packets = bench->has_packets ? share->inputs : 0;
	}
	for (size_t metric = 0; metric < bench->metrics.count; metric++) {
		if (is_shown(bench, metric))
			add_reading(bench, metric, series);
	}
}

static void add_side_notes(const struct notes *from, const char *who, struct notes *notes)
{
	vec_for(note, from)
		notes_add(notes, note->id, "%s%s", who, note->text);
}

static void add_comparison(const struct bench *bench, size_t metric,
			   struct comparisons *comparisons)
{
	static const char *const who[BENCH_SIDES] = { "old: ", "new: " };
	const struct metric *measured = &bench->metrics.items[metric];
	struct comparison *row = comparisons_add(comparisons, bench->sides[1].target,
						 measured->name, !strcmp(measured->unit, "ns"));

	notes_merge(&row->notes, &bench->notes);
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		add_side_notes(&bench->sides[i].target->notes, who[i], &row->notes);
		add_side_notes(&bench->sides[i].notes, who[i], &row->notes);
	}
	if (measured->dead)
		notes_add(&row->notes, NOTE_DEAD_COUNTER, "%s", bench->missing[metric]);
	if (!is_measured(bench, metric)) {
		notes_add(&row->notes, NOTE_NOT_MEASURED, "%s",
			  bench->missing[metric] ?: "nothing ran");
		return;
	}
	row->old = fmax(bench->sides[0].costs[metric].mean, 0);
	row->new = fmax(bench->sides[1].costs[metric].mean, 0);
	comparison_judge(row, bench_half_width(bench, metric));
	for (size_t i = 0; i < BENCH_SIDES; i++)
		note_outliers(bench, &bench->sides[i], metric, who[i], &row->notes);
}

void bench_to_comparisons(const struct bench *bench, struct comparisons *comparisons)
{
	const struct metric *metrics = bench->metrics.items;
	size_t order[METRIC_SLOTS];
	size_t count = 0;

	for (size_t metric = 0; metric < bench->metrics.count; metric++) {
		size_t at = count;

		if (metrics[metric].source == METRIC_RUNS || !is_shown(bench, metric))
			continue;
		for (count++; at && metrics[order[at - 1]].order > metrics[metric].order; at--)
			order[at] = order[at - 1];
		order[at] = metric;
	}
	for (size_t i = 0; i < count; i++)
		add_comparison(bench, order[i], comparisons);
}

void bench_clear(struct bench *bench)
{
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		free(bench->missing[i]);
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		vec_free(&bench->sides[i].shares);
		notes_clear(&bench->sides[i].notes);
	}
	notes_clear(&bench->notes);
}

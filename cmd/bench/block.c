// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A block is some passes over the inputs, for each metric in turn. A pass takes the inputs in
 * stretches. Each stretch is run in several rounds, by every program in each, and only typical
 * readings are kept: interrupts and other tasks fall in the rest.
 */
#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "bench/netns.h"
#include "host/signals.h"
#include "bench/rig.h"

struct stretch {
	const size_t *inputs;
	size_t count;
	size_t metric;
};

static int run_stretch(struct rig *rig, const struct stretch *stretch, size_t round, size_t subject)
{
	struct meter *meter = &rig->meters[stretch->metric];
	/* The kernel's own timing leaves the system call out, but rounds its mean down to a whole
	 * ns. */
	bool kernel_times = meter->metric->source == METRIC_TIME && rig->repeat == 1 &&
			    rig->call.runnable->repeats;
	bool watched = rig->repeat > 1;
	int err = netns_enter(rig->subjects[subject].netns_fd);

	for (size_t i = 0; !err && i < stretch->count; i++) {
		__u64 reading;

		call_prepare(&rig->call, stretch->inputs[i], rig->repeat, watched);
		reading = meter_read(meter);
		err = call_run(&rig->call, rig->subjects[subject].prog_fd);
		reading = meter_read(meter) - reading;
		if (err)
			return call_explain(&rig->call, err);
		if (watched && subject < rig->bench->side_count &&
		    rig_needs_fresh(rig, subject, stretch->inputs[i]))
			return -EAGAIN;
		rig->readings[round][subject][i] =
			kernel_times ? rig->call.options.duration : reading;
		rig->results[round][subject][i] = call_result(&rig->call);
	}
	return err;
}

static double round_total(const struct rig *rig, const struct stretch *stretch, size_t round,
			  size_t subject)
{
	double total = 0;

	for (size_t i = 0; i < stretch->count; i++)
		total += (double)rig->readings[round][subject][i];
	return total;
}

static size_t median_index(const double values[static RIG_ROUNDS])
{
	size_t order[RIG_ROUNDS];

	for (size_t i = 0; i < RIG_ROUNDS; i++) {
		size_t at = i;

		for (; at && values[order[at - 1]] > values[i]; at--)
			order[at] = order[at - 1];
		order[at] = i;
	}
	return order[RIG_ROUNDS / 2];
}

/* For each call of a stretch, the reading that stands for it. */
struct kept {
	double readings[RIG_MAX_CALLS];
	double baselines[RIG_MAX_CALLS];
	__s32 results[RIG_MAX_CALLS];
};

/* The round in which the program exceeds the empty one by the median amount. */
static void keep_median_round(const struct rig *rig, const struct stretch *stretch, size_t side,
			      struct kept *kept)
{
	size_t empty = rig->bench->side_count;
	double costs[RIG_ROUNDS];
	size_t median;

	for (size_t round = 0; round < RIG_ROUNDS; round++)
		costs[round] = round_total(rig, stretch, round, side) -
			       round_total(rig, stretch, round, empty);
	median = median_index(costs);
	for (size_t i = 0; i < stretch->count; i++) {
		kept->readings[i] = (double)rig->readings[median][side][i];
		kept->baselines[i] = (double)rig->readings[median][empty][i];
		kept->results[i] = rig->results[median][side][i];
	}
}

static double median_of_call(const struct rig *rig, size_t subject, size_t call)
{
	double readings[RIG_ROUNDS];

	for (size_t round = 0; round < RIG_ROUNDS; round++)
		readings[round] = (double)rig->readings[round][subject][call];
	return readings[median_index(readings)];
}

/* Among the calls with the same input and the same result. */
static double least_like_call(const struct rig *rig, const struct stretch *stretch, size_t subject,
			      size_t call)
{
	size_t inputs = rig->bench->inputs;
	__u64 least = rig->readings[0][subject][call];

	for (size_t round = 0; round < RIG_ROUNDS; round++) {
		for (size_t i = call % inputs; i < stretch->count; i += inputs) {
			if (rig->results[round][subject][i] == rig->results[0][subject][call])
				least = MIN(least, rig->readings[round][subject][i]);
		}
	}
	return (double)least;
}

/*
 * For counts that are exact but for what the kernel adds now and then: on arm64, one system call in
 * 48 takes 2,800 instructions to refill a pool of random numbers. Nearly every round has such a
 * call, so each call is judged alone. Where it is a single run, even the median would be off by too
 * much.
 */
static void keep_typical_calls(const struct rig *rig, const struct stretch *stretch, size_t side,
			       struct kept *kept)
{
	size_t empty = rig->bench->side_count;
	bool single = rig->repeat == 1;

	for (size_t i = 0; i < stretch->count; i++) {
		kept->readings[i] = single ? least_like_call(rig, stretch, side, i)
					   : median_of_call(rig, side, i);
		kept->baselines[i] = single ? least_like_call(rig, stretch, empty, i)
					    : median_of_call(rig, empty, i);
		kept->results[i] = rig->results[0][side][i];
	}
}

static void count_runs(struct rig *rig, const struct stretch *stretch, size_t side)
{
	struct bench_side *counts = &rig->bench->sides[side];

	for (size_t round = 0; round < RIG_ROUNDS; round++) {
		for (size_t i = 0; i < stretch->count; i++) {
			struct bench_share *share =
				bench_share_of(counts, rig->results[round][side][i]);

			counts->runs += rig->repeat;
			if (share)
				share->runs += rig->repeat;
		}
	}
}

static void add_costs(struct rig *rig, const struct stretch *stretch, size_t side,
		      struct bench_block *block)
{
	size_t empty = rig->bench->side_count;
	struct kept kept;

	if (metric_is_steady(rig->bench->metrics.items[stretch->metric].name))
		keep_typical_calls(rig, stretch, side, &kept);
	else
		keep_median_round(rig, stretch, side, &kept);
	for (size_t i = 0; i < stretch->count; i++) {
		struct bench_share *share =
			bench_share_of(&rig->bench->sides[side], kept.results[i]);
		double cost = kept.readings[i] - kept.baselines[i];

		block->costs[side] += cost;
		block->baseline += kept.baselines[i] / (double)rig->bench->side_count;
		if (share) {
			share->sums[stretch->metric].runs += rig->repeat;
			share->sums[stretch->metric].cost += cost;
		}
	}
	for (size_t round = 0; round < RIG_ROUNDS; round++)
		block->untrimmed[side] += (round_total(rig, stretch, round, side) -
					   round_total(rig, stretch, round, empty)) /
					  RIG_ROUNDS;
}

static int measure_stretch(struct rig *rig, const struct stretch *stretch,
			   struct bench_block *block)
{
	for (size_t round = 0; round < RIG_ROUNDS; round++) {
		/* Every order comes up, so that no program always follows the same one. */
		size_t turn = rig->rounds_done++;
		size_t step = turn / rig->subject_count % 2 ? rig->subject_count - 1 : 1;

		for (size_t i = 0; i < rig->subject_count; i++) {
			int err = run_stretch(rig, stretch, round,
					      (turn + i * step) % rig->subject_count);

			if (err)
				return err;
		}
	}
	block->runs += (double)stretch->count * rig->repeat;
	for (size_t side = 0; side < rig->bench->side_count; side++) {
		count_runs(rig, stretch, side);
		add_costs(rig, stretch, side, block);
	}
	return signals_stop_pending() ? -EINTR : 0;
}

/*
 * A few inputs are taken several times over, to fill a round. Of many, each pass draws another
 * sample, one from each part of the capture, so the interval also covers the luck of the draw.
 */
static size_t choose_inputs(struct rig *rig, size_t inputs[static RIG_MAX_INPUTS])
{
	size_t all = rig->bench->inputs;
	size_t count = MIN(all * MAX(rig->round_calls / all, 1), RIG_MAX_INPUTS);

	for (size_t i = 0; i < count; i++)
		inputs[i] = all > count ? (i * all + (size_t)nrand48(rig->random) % all) / count
					: i % all;
	return count;
}

static int run_pass(struct rig *rig, struct bench_block blocks[static METRIC_SLOTS])
{
	size_t inputs[RIG_MAX_INPUTS];
	size_t count = choose_inputs(rig, inputs);
	int err = 0;

	for (size_t metric = 0; !err && metric < rig->bench->metrics.count; metric++) {
		if (!rig_measures(rig, metric))
			continue;
		meter_switch(&rig->meters[metric], true);
		for (size_t first = 0; !err && first < count; first += rig->round_calls) {
			struct stretch stretch = { inputs + first,
						   MIN(count - first, rig->round_calls), metric };

			err = measure_stretch(rig, &stretch, &blocks[metric]);
		}
		meter_switch(&rig->meters[metric], false);
	}
	return err;
}

int rig_block(struct rig *rig)
{
	struct bench_block blocks[METRIC_SLOTS] = {};
	__u64 end = clock_now_ns() + rig->block_ns;
	size_t passes = 0;

	do {
		int err = run_pass(rig, blocks);

		if (err)
			return err;
		passes++;
	} while (rig->passes ? passes < rig->passes : clock_now_ns() < end);
	rig->passes = passes;
	for (size_t metric = 0; metric < rig->bench->metrics.count; metric++) {
		if (rig_measures(rig, metric))
			bench_add_block(rig->bench, metric, &blocks[metric]);
	}
	return 0;
}

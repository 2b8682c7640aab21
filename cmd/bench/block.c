// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A block is some passes over the inputs, for each metric in turn. A pass takes the inputs in
 * batches. Each batch is run in several rounds, by every program in each, and only typical
 * readings are kept: interrupts and other tasks fall in the rest. Where a run depends on
 * the runs before it, a round is a reset and then all the batches, in order.
 */
#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "bench/netns.h"
#include "host/signals.h"
#include "bench/state.h"
#include "method/baseline.h"

/*
 * The kernel's own path through a test run varies at random by up to 22 instructions on arm64. A
 * median would jump by that much, where a mean evens it out.
 */
#define CALL_JITTER 64

struct batch {
	const size_t *inputs; /* NULL for those from `first` on */
	size_t count;
	size_t metric;
	size_t first;
};

static size_t calls_kept(const struct runner *runner)
{
	return runner->reset ? runner->bench->inputs : RUNNER_MAX_CALLS;
}

static size_t slot_of(const struct runner *runner, const struct batch *batch, size_t round,
		      size_t prog)
{
	return (round * RUNNER_PROGS + prog) * calls_kept(runner) + batch->first;
}

static __u64 *readings_of(const struct runner *runner, const struct batch *batch, size_t round,
			  size_t prog)
{
	return runner->readings + slot_of(runner, batch, round, prog);
}

static __s32 *results_of(const struct runner *runner, const struct batch *batch, size_t round,
			 size_t prog)
{
	return runner->results + slot_of(runner, batch, round, prog);
}

/* Whether the runs of the call that a side has just made were alike, and all had room to send. */
static bool check_call(struct runner *runner, size_t side, size_t input)
{
	bool crowded = maps_drain(&runner->progs[side].maps);

	if (crowded && runner->repeat > 1) {
		runner->max_repeat = runner->repeat / 2;
		runner->plan_holds = false;
	} else if (!runner->reset && runner->writes_maps[side] &&
		   call_result(&runner->call) != runner->first_results[side][input]) {
		/* As a rate limit's does, after more runs than runner_try_resets() makes. */
		runner_require_reset(runner, side, RESET_MAPS);
		runner->plan_holds = false;
	} else if (runner->repeat > 1) {
		runner->plan_holds = !runner_needs_fresh(runner, side, input);
	}
	return runner->plan_holds;
}

static int run_batch(struct runner *runner, const struct batch *batch, size_t round, size_t prog)
{
	struct meter *meter = &runner->meters[batch->metric];
	/* The kernel's own timing leaves the system call out, but rounds its mean down to a whole
	 * ns. */
	bool kernel_times = meter->metric->source == METRIC_TIME && runner->repeat == 1 &&
			    runner->call.runnable->repeats;
	/* The context may name an interface that `setup` made, so the empty program needs it too.
	 */
	int err = netns_enter(runner->progs[prog < runner->bench->side_count ? prog : 0].netns_fd);

	for (size_t i = 0; !err && i < batch->count; i++) {
		size_t input = batch->inputs ? batch->inputs[i] : batch->first + i;
		__u64 reading;

		call_prepare(&runner->call, input, runner->repeat, runner->repeat > 1);
		reading = meter_read(meter);
		err = call_run(&runner->call, runner->progs[prog].prog_fd);
		reading = meter_read(meter) - reading;
		if (err)
			return call_explain(&runner->call, err);
		if (prog < runner->bench->side_count && !check_call(runner, prog, input))
			return -EAGAIN;
		readings_of(runner, batch, round, prog)[i] =
			kernel_times ? runner->call.options.duration : reading;
		results_of(runner, batch, round, prog)[i] = call_result(&runner->call);
	}
	return err;
}

static double round_total(const struct runner *runner, const struct batch *batch, size_t round,
			  size_t prog)
{
	double total = 0;

	for (size_t i = 0; i < batch->count; i++)
		total += (double)readings_of(runner, batch, round, prog)[i];
	return total;
}

static size_t median_index(const double values[static RUNNER_ROUNDS])
{
	size_t order[RUNNER_ROUNDS];

	for (size_t i = 0; i < RUNNER_ROUNDS; i++) {
		size_t at = i;

		for (; at && values[order[at - 1]] > values[i]; at--)
			order[at] = order[at - 1];
		order[at] = i;
	}
	return order[RUNNER_ROUNDS / 2];
}

/* For each call of a batch, the reading that stands for it. */
struct kept {
	double readings[RUNNER_MAX_CALLS];
	double baselines[RUNNER_MAX_CALLS];
	__s32 results[RUNNER_MAX_CALLS];
};

/* The round in which the program exceeds the empty one by the median amount. */
static void keep_median_round(const struct runner *runner, const struct batch *batch, size_t side,
			      struct kept *kept)
{
	size_t empty = runner->bench->side_count;
	double costs[RUNNER_ROUNDS];
	size_t median;

	for (size_t round = 0; round < RUNNER_ROUNDS; round++)
		costs[round] = round_total(runner, batch, round, side) -
			       round_total(runner, batch, round, empty);
	median = median_index(costs);
	for (size_t i = 0; i < batch->count; i++) {
		kept->readings[i] = (double)readings_of(runner, batch, median, side)[i];
		kept->baselines[i] = (double)readings_of(runner, batch, median, empty)[i];
		kept->results[i] = results_of(runner, batch, median, side)[i];
	}
}

static double typical_of_call(const struct runner *runner, const struct batch *batch, size_t prog,
			      size_t call)
{
	double readings[RUNNER_ROUNDS];

	for (size_t round = 0; round < RUNNER_ROUNDS; round++)
		readings[round] = (double)readings_of(runner, batch, round, prog)[call];
	return steady_reading_of(readings, RUNNER_ROUNDS, CALL_JITTER);
}

/* Among the calls with the same input and the same result. */
static double min_like_call(const struct runner *runner, const struct batch *batch, size_t prog,
			    size_t call)
{
	size_t inputs = runner->bench->inputs;
	__u64 least = readings_of(runner, batch, 0, prog)[call];

	for (size_t round = 0; round < RUNNER_ROUNDS; round++) {
		for (size_t i = call % inputs; i < batch->count; i += inputs) {
			if (results_of(runner, batch, round, prog)[i] ==
			    results_of(runner, batch, 0, prog)[call])
				least = MIN(least, readings_of(runner, batch, round, prog)[i]);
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
static void keep_typical_calls(const struct runner *runner, const struct batch *batch, size_t side,
			       struct kept *kept)
{
	size_t empty = runner->bench->side_count;
	bool single = runner->repeat == 1;

	for (size_t i = 0; i < batch->count; i++) {
		kept->readings[i] = single ? min_like_call(runner, batch, side, i)
					   : typical_of_call(runner, batch, side, i);
		kept->baselines[i] = single ? min_like_call(runner, batch, empty, i)
					    : typical_of_call(runner, batch, empty, i);
		kept->results[i] = results_of(runner, batch, 0, side)[i];
	}
}

static void count_runs(struct runner *runner, const struct batch *batch, size_t side)
{
	struct bench_side *counts = &runner->bench->sides[side];

	for (size_t round = 0; round < RUNNER_ROUNDS; round++) {
		for (size_t i = 0; i < batch->count; i++) {
			struct bench_share *share =
				bench_share_of(counts, results_of(runner, batch, round, side)[i]);

			counts->runs += runner->repeat;
			if (share)
				share->runs += runner->repeat;
		}
	}
}

static void add_costs(struct runner *runner, const struct batch *batch, size_t side,
		      struct bench_block *block)
{
	size_t empty = runner->bench->side_count;
	struct kept kept;

	if (runner->bench->steady[batch->metric])
		keep_typical_calls(runner, batch, side, &kept);
	else
		keep_median_round(runner, batch, side, &kept);
	for (size_t i = 0; i < batch->count; i++) {
		struct bench_share *share =
			bench_share_of(&runner->bench->sides[side], kept.results[i]);
		double cost = kept.readings[i] - kept.baselines[i];

		block->costs[side] += cost;
		block->baseline += kept.baselines[i] / (double)runner->bench->side_count;
		if (share) {
			share->latest[batch->metric].runs += runner->repeat;
			share->latest[batch->metric].cost += cost;
		}
	}
	for (size_t round = 0; round < RUNNER_ROUNDS; round++)
		block->untrimmed[side] += (round_total(runner, batch, round, side) -
					   round_total(runner, batch, round, empty)) /
					  RUNNER_ROUNDS;
}

/* A reset evicts the kernel's own path from the caches, which a run of the empty program brings
 * back. */
static int reset_side(struct runner *runner, size_t side)
{
	int err = runner_reset(runner, side);

	if (err)
		return err;
	call_prepare(&runner->call, 0, 1, false);
	call_run(&runner->call, runner->progs[runner->bench->side_count].prog_fd);
	return 0;
}

/* In a random order, so that no program follows another more often than its counterpart does. */
static int run_round(struct runner *runner, const struct batch *batch, size_t round)
{
	size_t turn = (size_t)nrand48(runner->random);
	size_t step = turn / runner->prog_count % 2 ? runner->prog_count - 1 : 1;
	int err = 0;

	for (size_t i = 0; !err && i < runner->prog_count; i++) {
		size_t prog = (turn + i * step) % runner->prog_count;

		if (runner->reset && !batch->first && prog < runner->bench->side_count)
			err = reset_side(runner, prog);
		err = err ?: run_batch(runner, batch, round, prog);
	}
	return err;
}

static void add_batch(struct runner *runner, const struct batch *batch, struct bench_block *block)
{
	block->runs += (double)batch->count * runner->repeat;
	for (size_t side = 0; side < runner->bench->side_count; side++) {
		count_runs(runner, batch, side);
		add_costs(runner, batch, side, block);
	}
}

static int measure_sample(struct runner *runner, const size_t *inputs, size_t count, size_t metric,
			  struct bench_block *block)
{
	for (size_t first = 0; first < count; first += runner->round_calls) {
		struct batch batch = { inputs + first, MIN(count - first, runner->round_calls),
				       .metric = metric };

		for (size_t round = 0; round < RUNNER_ROUNDS; round++) {
			int err = run_round(runner, &batch, round);

			if (err)
				return err;
		}
		add_batch(runner, &batch, block);
		if (signals_stop_pending())
			return -EINTR;
	}
	return 0;
}

static struct batch batch_from(const struct runner *runner, size_t first, size_t metric)
{
	return (struct batch){ .count = MIN(runner->bench->inputs - first, runner->round_calls),
			       .metric = metric,
			       .first = first };
}

static int measure_in_order(struct runner *runner, size_t metric, struct bench_block *block)
{
	size_t inputs = runner->bench->inputs;

	for (size_t round = 0; round < RUNNER_ROUNDS; round++) {
		for (size_t first = 0; first < inputs; first += runner->round_calls) {
			struct batch batch = batch_from(runner, first, metric);
			int err = run_round(runner, &batch, round);

			if (err || signals_stop_pending())
				return err ?: -EINTR;
		}
	}
	for (size_t first = 0; first < inputs; first += runner->round_calls) {
		struct batch batch = batch_from(runner, first, metric);

		add_batch(runner, &batch, block);
	}
	return 0;
}

/*
 * A few inputs are taken several times over, to fill a round. Of many, each pass draws another
 * sample, one from each part of the capture, so the interval also covers the luck of the draw.
 */
static size_t choose_inputs(struct runner *runner, size_t inputs[static RUNNER_MAX_INPUTS])
{
	size_t all = runner->bench->inputs;
	size_t count = MIN(all * MAX(runner->round_calls / all, 1), RUNNER_MAX_INPUTS);

	for (size_t i = 0; i < count; i++)
		inputs[i] = all > count ? (i * all + (size_t)nrand48(runner->random) % all) / count
					: i % all;
	return count;
}

static int run_pass(struct runner *runner, struct bench_block blocks[static METRIC_SLOTS])
{
	size_t inputs[RUNNER_MAX_INPUTS];
	size_t count = choose_inputs(runner, inputs);
	int err = 0;

	for (size_t metric = 0; !err && metric < runner->bench->metrics.count; metric++) {
		if (!runner_measures(runner, metric))
			continue;
		meter_switch(&runner->meters[metric], true);
		err = runner->reset
			      ? measure_in_order(runner, metric, &blocks[metric])
			      : measure_sample(runner, inputs, count, metric, &blocks[metric]);
		meter_switch(&runner->meters[metric], false);
	}
	return err;
}

int runner_block(struct runner *runner)
{
	struct bench_block blocks[METRIC_SLOTS] = {};
	__u64 end = clock_now_ns() + runner->block_ns;
	size_t slots = calls_kept(runner) * RUNNER_ROUNDS * RUNNER_PROGS;
	size_t passes = 0;

	runner->readings = xrealloc(runner->readings, slots, sizeof(*runner->readings));
	runner->results = xrealloc(runner->results, slots, sizeof(*runner->results));
	do {
		int err = run_pass(runner, blocks);

		if (err)
			return err;
		passes++;
	} while (runner->passes ? passes < runner->passes : clock_now_ns() < end);
	runner->passes = passes;
	for (size_t metric = 0; metric < runner->bench->metrics.count; metric++) {
		if (runner_measures(runner, metric))
			bench_add_block(runner->bench, metric, &blocks[metric]);
	}
	return 0;
}

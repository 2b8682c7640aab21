// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The arithmetic of `budget`: counts from bursts, weighted costs, and shares among programs. */
#include "unit.h"

#include <math.h>

#include "method/throttle/shares.h"
#include "random.h"
#include "result/weights.h"
#include "scene.h"

#define MS 1e6

static double uniform(__u64 *seed)
{
	return (double)(random_next(seed) >> 11) / 0x1p53;
}

static struct burst_count seen_in(double runs, double ns)
{
	return (struct burst_count){ runs, .ns = ns };
}

static struct extrapolation begun(double rate)
{
	struct extrapolation self = {};
	struct burst_count trigger = seen_in(rate * MS, MS);

	extrapolation_begin(&self, rate, &trigger);
	return self;
}

static void add_burst(struct extrapolation *self, double gap_ns, struct burst_count burst)
{
	extrapolation_skip(self, gap_ns);
	extrapolation_add(self, &burst);
}

static __u64 read_with_interval(struct extrapolation *self, __u64 seen, double ends[static 2])
{
	struct run_estimate estimate;
	__u64 runs = extrapolation_read(self, seen, &estimate);

	assert_null(estimate.unknown);
	estimate.seen = seen;
	run_estimate_interval(&(struct run_estimate){}, &estimate, runs, ends);
	return runs;
}

TEST(each_burst_stands_for_the_time_nearest_to_it)
{
	struct extrapolation self = begun(0.001);
	double ends[2];

	add_burst(&self, 100 * MS, seen_in(10000, 10 * MS));
	add_burst(&self, 200 * MS, seen_in(30000, 10 * MS));
	add_burst(&self, 100 * MS, seen_in(20000, 10 * MS));
	extrapolation_skip(&self, 50 * MS);
	assert_int_equal(read_with_interval(&self, 60000, ends),
			 200 * 1000 + 150 * 3000 + 100 * 2000);
}

TEST(the_probes_time_is_no_time_for_the_target)
{
	struct extrapolation self = begun(0.001);
	double ends[2];

	for (int i = 0; i < 10; i++)
		add_burst(&self, 100 * MS,
			  (struct burst_count){ 10000, 14 * MS, .slowdown = 4.0 / 14 });
	assert_int_equal(read_with_interval(&self, 0, ends), 1000000);
	/* The probes may really have cost a fifth more, or a fifth less. */
	assert_true(ends[0] < 1e6 * 10 / 10.8 && ends[1] > 1e6 * 10 / 9.2);
}

TEST(a_cpu_with_time_to_spare_loses_no_runs_to_the_probes)
{
	struct burst_count idle = { 1000, 10 * MS, 0.5, true };
	struct burst_count busy = { 1000, 10 * MS, 0.5, false };

	assert_true(burst_rate(&idle) == 100 / MS && burst_rate(&busy) == 200 / MS);
}

TEST(without_enough_bursts_there_is_no_count)
{
	struct extrapolation self = begun(0.001);
	struct run_estimate estimate;

	extrapolation_skip(&self, 100 * MS);
	assert_int_equal(extrapolation_read(&self, 77, &estimate), 77);
	assert_non_null(estimate.unknown);
	add_burst(&self, 0, seen_in(100, 0.1 * MS));
	extrapolation_read(&self, 177, &estimate);
	assert_non_null(estimate.unknown);
}

TEST(a_rush_that_was_over_invents_no_runs_but_allows_for_them)
{
	struct extrapolation self = begun(0.001);
	double ends[2];

	for (int i = 0; i < MIN_BURSTS; i++)
		add_burst(&self, 20 * MS, seen_in(0, 10 * MS));
	assert_int_equal(read_with_interval(&self, 0, ends), 0);
	assert_true(ends[1] >= 20 * 1000);
}

TEST(an_estimate_that_was_too_high_does_not_fall)
{
	struct extrapolation self = begun(0.001);
	struct run_estimate estimate;

	add_burst(&self, 0, seen_in(10000, 10 * MS));
	extrapolation_skip(&self, 100 * MS);
	assert_int_equal(extrapolation_read(&self, 10000, &estimate), 100000);
	add_burst(&self, 0, seen_in(0, 10 * MS));
	extrapolation_end(&self);
	assert_int_equal(extrapolation_read(&self, 10000, &estimate), 100000);
	assert_true(estimate.held == 50000);
}

/* The load changes every 10 ms around a level that drifts, or jumps half-way. */
TEST(the_interval_holds_the_truth_and_the_count_never_falls)
{
	__u64 seed = 1;
	int held = 0;

	for (int trial = 0; trial < 400; trial++) {
		struct extrapolation self = begun(0.001);
		double truth = 0, ends[2];
		__u64 seen = 0, last = 0;

		for (int step = 0; step < 2000; step++) {
			double level = trial % 2 ? 1 + step / 2000.0 : step < 1000 ? 1 : 3;
			double runs = round(10000 * level * (0.2 + 1.6 * uniform(&seed)));
			struct run_estimate estimate;
			__u64 now;

			truth += runs;
			extrapolation_skip(&self, 10 * MS);
			if (uniform(&seed) <= 0.01) {
				add_burst(&self, 0, seen_in(runs, 10 * MS));
				seen += (__u64)runs;
			}
			if (trial % 10 || step % 50)
				continue;
			now = extrapolation_read(&self, seen, &estimate);
			assert_true(now >= last);
			last = now;
		}
		read_with_interval(&self, seen, ends);
		held += ends[0] <= truth && truth <= ends[1];
		assert_true(ends[1] < 2.5 * truth);
	}
	assert_in_range(held, 370, 400);
}

/* 1,000 runs of 100 instructions are all measured, and then 10 of 9,000 runs of 20. */
TEST(each_stretch_weighs_as_its_runs_do)
{
	SCENE raw = {};
	SCENE scene = {};
	struct series *recorded = scene_add(&raw, "prog");
	struct series *series = scene_add(&scene, "prog");
	AUTO(weights_clear) struct weights weights = {};
	const struct row *row;

	scene_run(recorded, 1000, 100);
	weights_add(&weights, recorded, 1000, true);
	scene_run(recorded, 10, 20);
	weights_add(&weights, recorded, 5000, false);
	/* Nothing is measured in the last stretch, so it is taken to be like the one before. */
	weights_add(&weights, recorded, 10000, false);
	weights_put(&weights, series);
	series->run_cnt = 10000;
	row = scene_report(&scene, NULL)->rows.items;
	while (strcmp(row->metric->name, "instructions") != 0)
		row++;
	assert_int_equal(row->value, 1000 * 100 + 9000 * 20);
	assert_int_equal(row->measured_cnt, 1010);
	assert_int_equal(row->value_raw, 1010 * (28 + SCENE_PROBE_COST));
	assert_true(row->per_run.p50 == 20 && row->per_run.p99 == 100 && row->per_run.max == 100);
}

static const struct claim *claim_of(const struct claim *claims, const void *owner)
{
	while (claims->owner != owner)
		claims++;
	return claims;
}

TEST(programs_keep_as_much_as_their_share_allows)
{
	char owners[3];
	struct claim claims[] = {
		{ 0.5, 1.5, { 1, false }, &owners[0] },
		{ 0.0001, 0.0003, { 1, false }, &owners[1] },
		{ 0.002, 0.032, { 1, false }, &owners[2] },
	};

	shares_divide(claims, ARRAY_SIZE(claims), 0.01, 1, true);
	assert_true(claim_of(claims, &owners[0])->level.in_bursts);
	assert_true(claim_of(claims, &owners[1])->level.every == 1);
	/* Half of what is left is 0.0048, and one run in 8 would make it 0.006. */
	assert_true(claim_of(claims, &owners[2])->level.every == 16);
	assert_false(claim_of(claims, &owners[2])->level.in_bursts);
}

TEST(the_levels_always_fit_and_stay_put)
{
	__u64 seed = 2;

	for (int trial = 0; trial < 1000; trial++) {
		struct claim claims[8], again[8];
		double load = 0;

		for (size_t i = 0; i < ARRAY_SIZE(claims); i++) {
			double rate = (double)random_bits(&seed, 20) * 1e-9;

			claims[i] = (struct claim){ 30 * rate, 90 * rate, { 1, false }, NULL };
		}
		shares_divide(claims, ARRAY_SIZE(claims), 0.01, 1, true);
		memcpy(again, claims, sizeof(again));
		shares_divide(again, ARRAY_SIZE(again), 0.01, 1, true);
		for (size_t i = 0; i < ARRAY_SIZE(claims); i++) {
			const struct throttle_level *level = &claims[i].level;

			load += level->in_bursts ? 0
						 : claims[i].counting_load +
							   claims[i].measuring_load / level->every;
			assert_true(again[i].level.every == level->every &&
				    again[i].level.in_bursts == level->in_bursts);
		}
		assert_true(load <= 0.01);
	}
}

RUN_TESTS(cmocka_unit_test(each_burst_stands_for_the_time_nearest_to_it),
	  cmocka_unit_test(the_probes_time_is_no_time_for_the_target),
	  cmocka_unit_test(a_cpu_with_time_to_spare_loses_no_runs_to_the_probes),
	  cmocka_unit_test(without_enough_bursts_there_is_no_count),
	  cmocka_unit_test(a_rush_that_was_over_invents_no_runs_but_allows_for_them),
	  cmocka_unit_test(an_estimate_that_was_too_high_does_not_fall),
	  cmocka_unit_test(the_interval_holds_the_truth_and_the_count_never_falls),
	  cmocka_unit_test(each_stretch_weighs_as_its_runs_do),
	  cmocka_unit_test(programs_keep_as_much_as_their_share_allows),
	  cmocka_unit_test(the_levels_always_fit_and_stay_put))

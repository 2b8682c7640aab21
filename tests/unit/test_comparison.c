// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The statistics behind a verdict. The simulations check how often an interval is right. */
#include "diff/comparison.h"

#include <math.h>

#include "random.h"
#include "bench/results.h"
#include "diff/code_costs.h"
#include "diff/saved.h"
#include "target/prog/prog.h"
#include "unit.h"

#define TRIES 2000

static double uniform(__u64 *seed)
{
	return (double)((random_next(seed) >> 11) + 1) / 0x1p53;
}

static double normal(__u64 *seed, double mean, double deviation)
{
	double radius = sqrt(-2 * log(uniform(seed)));

	return mean + deviation * radius * cos(2 * M_PI * uniform(seed));
}

static struct saved_row row_of(const char *metric, double mean, double runs, const char *period)
{
	return (struct saved_row){
		.steady = metric_is_steady(metric, ""),
		.metric = (char *)metric,
		.method = "fentry",
		.period = (char *)period,
		.runs = runs,
		.measured = runs,
		.mean = mean,
		.max = NAN,
		.ci95_half = NAN,
	};
}

TEST(t_matches_the_printed_tables)
{
	static const double table[][2] = { { 1, 12.706 }, { 7, 2.365 },	  { 8, 2.306 },
					   { 30, 2.042 }, { 120, 1.980 }, { INFINITY, 1.960 } };

	for (size_t i = 0; i < ARRAY_SIZE(table); i++)
		assert_float_equal(student_t95(table[i][0]), table[i][1], 0.001);
}

TEST(an_estimate_keeps_small_differences_of_large_values)
{
	struct estimate estimate = {};

	estimate_add(&estimate, 1e12 + 1);
	assert_true(isnan(estimate_half_width(&estimate)));
	estimate_add(&estimate, 1e12 + 2);
	estimate_add(&estimate, 1e12 + 3);
	assert_float_equal(estimate_deviation(&estimate), 1, 1e-6);
	assert_float_equal(estimate_half_width(&estimate), 4.303 / sqrt(3), 1e-4);
}

TEST(a_trimmed_interval_ignores_how_far_off_an_outlier_is)
{
	/* Moved inwards they are 2, 2, 3, 4 and 4, whose squares add up to 4. */
	double expected = 4.303 * sqrt(4.0 / (3 * 2));

	assert_float_equal(trimmed_half_width((double[]){ 3, 5, 1, 4, 2 }, 5, 1), expected, 1e-6);
	assert_float_equal(trimmed_half_width((double[]){ 3, 1e9, 1, 4, 2 }, 5, 1), expected, 1e-6);
	assert_float_equal(trimmed_half_width((double[]){ 3, 1, 2 }, 3, 0), 4.303 / sqrt(3), 1e-6);
	assert_true(isnan(trimmed_half_width((double[]){ 1 }, 1, 0)));
}

TEST(verdicts_and_the_threshold)
{
	static const struct {
		double old, new, half_width;
		enum verdict verdict;
		bool fails_at_5_percent;
	} cases[] = {
		{ 100, 110, 9, VERDICT_SLOWER, true },	   { 100, 110, 11, VERDICT_UNCLEAR, false },
		{ 100, 105, 0, VERDICT_SLOWER, false },	   { 100, 50, 1, VERDICT_FASTER, false },
		{ 100, 900, NAN, VERDICT_UNCLEAR, false }, { 0, 3, 1, VERDICT_SLOWER, true },
		{ 0, 0, 0, VERDICT_UNCLEAR, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct comparison row = { .old = cases[i].old, .new = cases[i].new };

		comparison_judge(&row, cases[i].half_width);
		assert_int_equal(row.verdict, cases[i].verdict);
		assert_int_equal(comparison_fails(&row, 0.05), cases[i].fails_at_5_percent);
	}
}

TEST(a_bare_mean_gets_the_stated_allowance)
{
	struct saved_row time = row_of("time", 100, 1e9, "");
	struct saved_row count = row_of("instructions:k", 100, 1e9, "");

	assert_true(saved_cost_of(&time, 1).assumed);
	assert_float_equal(saved_cost_of(&time, 1).half_width, 5, 0.01);
	assert_float_equal(saved_cost_of(&count, 1).half_width, 1, 0.01);
	time.runs = time.measured = 1;
	assert_true(saved_cost_of(&time, 1).half_width > 90);
}

TEST(a_saved_interval_is_widened_only_for_timing)
{
	struct saved_row time = row_of("cycles", 100, 1000, "");
	struct saved_row count = row_of("instructions", 100, 1000, "");

	time.ci95_half = count.ci95_half = 4;
	assert_float_equal(saved_cost_of(&count, 1).half_width, 4, 1e-6);
	assert_float_equal(saved_cost_of(&time, 1).half_width, 5, 1e-6);
	time.overhead = 1000;
	assert_true(saved_cost_of(&time, 1).half_width > 30);
}

static int compare_doubles(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

/* Runs of 100 plus an exponential part with the mean 50, and 1 in 200 costs 5,000 more. */
TEST(percentiles_give_an_interval_that_holds_the_true_mean)
{
	enum {
		RUNS = 2000,
		SAMPLES = 200
	};
	double true_half = 1.96 * sqrt((50 * 50 + 0.005 * 0.995 * 5000 * 5000) / RUNS);
	double widths = 0;
	__u64 seed = 1;
	int held = 0;

	for (int sample = 0; sample < SAMPLES; sample++) {
		struct saved_row row = row_of("instructions", 0, RUNS, "");
		struct saved_cost cost;
		double runs[RUNS];

		for (size_t i = 0; i < RUNS; i++) {
			runs[i] = 100 - 50 * log(uniform(&seed));
			runs[i] += uniform(&seed) < 0.005 ? 5000 : 0;
			row.mean += runs[i] / RUNS;
		}
		qsort(runs, RUNS, sizeof(*runs), compare_doubles);
		row.min = runs[0];
		row.p50 = runs[RUNS / 2];
		row.p90 = runs[RUNS * 9 / 10];
		row.p99 = runs[RUNS * 99 / 100];
		row.max = runs[RUNS - 1];
		cost = saved_cost_of(&row, 1);
		held += fabs(cost.mean - 175) <= cost.half_width;
		widths += cost.half_width;
	}
	assert_in_range(held, SAMPLES * 85 / 100, SAMPLES);
	assert_float_equal(widths / SAMPLES / true_half, 1, 0.25);
}

TEST(periods_give_an_interval_that_holds_19_times_in_20)
{
	static const char *const periods[] = { "a", "b", "c", "d", "e" };
	__u64 seed = 2;
	int held = 0;

	for (int try = 0; try < TRIES; try++) {
		struct saved_row rows[ARRAY_SIZE(periods)];
		struct saved_cost cost;

		for (size_t i = 0; i < ARRAY_SIZE(periods); i++)
			rows[i] = row_of("instructions", normal(&seed, 100, 10), 1000, periods[i]);
		cost = saved_cost_of(rows, ARRAY_SIZE(rows));
		assert_false(cost.assumed || cost.summed);
		held += fabs(cost.mean - 100) <= cost.half_width;
	}
	assert_in_range(held, TRIES * 93 / 100, TRIES * 97 / 100);
}

/* The machine's speed varies by 20% from block to block, and each reading by 3% more. */
static bool pair_fails(__u64 *seed, double factor)
{
	AUTO(bench_clear) struct bench bench = { .side_count = 2 };
	AUTO(comparisons_clear) struct comparisons comparisons = {};
	struct suite_entry entry = { .bench = &bench };
	struct suite suite = { .entries = { .items = &entry, .count = 1 } };
	struct target target = { .kind = &prog_kind };

	metric_set_ensure(&bench.metrics, "time");
	bench.sides[0].target = bench.sides[1].target = &target;
	for (int i = 0; i < 20; i++) {
		double cost = normal(seed, 100, 20);
		struct bench_block block = { .runs = 1, .baseline = 10 };

		block.costs[0] = normal(seed, cost, 3);
		block.costs[1] = normal(seed, cost * factor, 3);
		bench_add_block(&bench, 0, &block);
	}
	suite_compare(&suite, &(struct view){}, &comparisons);
	return comparison_fails(comparisons.rows.items, 0.05);
}

TEST(pairs_see_through_drift)
{
	__u64 seed = 3;
	int caught = 0;
	int flagged = 0;

	for (int try = 0; try < TRIES; try++) {
		caught += pair_fails(&seed, 1.1);
		flagged += pair_fails(&seed, 1);
	}
	assert_in_range(caught, TRIES * 99 / 100, TRIES);
	assert_in_range(flagged, 0, TRIES / 100);
}

TEST(rare_costly_runs_that_the_median_hides_are_noted)
{
	for (int hidden = 0; hidden <= 50; hidden += 50) {
		AUTO(bench_clear) struct bench bench = { .side_count = 1 };
		AUTO(snapshot_clear) struct snapshot snapshot = {};
		struct bench_block block = { 10, 400, { 1000 }, { 1000 + 10 * hidden } };

		metric_set_ensure(&bench.metrics, "time");
		for (int i = 0; i < 3; i++)
			bench_add_block(&bench, 0, &block);
		bench_to_snapshot(&bench, &snapshot);
		assert_int_equal(snapshot.series.items->readings.items->tally.sum, 3 * 1400);
		assert_int_equal(notes_have(&snapshot.series.items->notes, NOTE_OUTLIERS),
				 hidden > 0);
	}
}

TEST(an_inlined_lookup_has_calls_and_no_time)
{
	struct code_cost hashed = { "table", "hash", .cost = 170, .count = 20 };
	struct code_cost inlined = { "table", "array", .count = 20 };
	const struct code_costs old = { &hashed, 1, .known = true, .sample_cost = 0.1 };
	const struct code_costs new = { &inlined, 1, .known = true, .sample_cost = 0.1 };
	AUTO(comparisons_clear) struct comparisons all = {};
	struct comparison *row = comparisons_add(&all, NULL, "time", true);
	const struct comparison *part;

	code_costs_compare(row, CODE_MAPS, (const struct code_costs *[]){ &old, &new });
	assert_int_equal(row->code[CODE_MAPS].count, 1);
	part = row->code[CODE_MAPS].items;
	assert_true(part->old == 170 && part->new_count == 20);
	assert_true(isnan(part->new) && isnan(part->change));
	assert_int_equal(part->verdict, VERDICT_UNCLEAR);
}

RUN_TESTS(cmocka_unit_test(t_matches_the_printed_tables),
	  cmocka_unit_test(an_estimate_keeps_small_differences_of_large_values),
	  cmocka_unit_test(verdicts_and_the_threshold),
	  cmocka_unit_test(a_trimmed_interval_ignores_how_far_off_an_outlier_is),
	  cmocka_unit_test(a_bare_mean_gets_the_stated_allowance),
	  cmocka_unit_test(a_saved_interval_is_widened_only_for_timing),
	  cmocka_unit_test(percentiles_give_an_interval_that_holds_the_true_mean),
	  cmocka_unit_test(periods_give_an_interval_that_holds_19_times_in_20),
	  cmocka_unit_test(an_inlined_lookup_has_calls_and_no_time),
	  cmocka_unit_test(pairs_see_through_drift),
	  cmocka_unit_test(rare_costly_runs_that_the_median_hides_are_noted))

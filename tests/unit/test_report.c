// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/report.h"

#include "random.h"
#include "scene.h"
#include "unit.h"

/* Rows follow the metric table, so `cycles` is first. */
static const struct row *instructions(struct scene *scene, const struct snapshot *before)
{
	const struct row *row = &scene_report(scene, before)->rows.items[1];

	assert_string_equal(row->metric->name, "instructions");
	return row;
}

TEST(the_total_covers_runs_that_were_not_measured)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a");
	const struct row *row;

	scene_run(series, 90, 10);
	scene_run(series, 10, 60);
	series->run_cnt += 100;
	series->readings.items[0].lost[LOSS_MULTIPLEXED] = 100;
	row = instructions(&scene, NULL);
	assert_int_equal(row->measured_cnt, 100);
	assert_float_equal(row->per_run.mean, 15, 0);
	assert_int_equal(row->value, 3000);
	assert_int_equal(row->value_raw, 1500 + 100 * SCENE_PROBE_COST);
	assert_int_equal(row->per_run.p90, 10);
	assert_int_equal(row->per_run.p99, 60);
	assert_int_equal(row->lost[LOSS_MULTIPLEXED], 100);
	assert_int_equal(row[-1].lost[LOSS_MULTIPLEXED], 0);
}

TEST(a_total_is_no_less_than_the_longest_run)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a");

	scene_run(series, 99, 0);
	scene_run(series, 1, 500);
	/* The short ones read a little below the probes' own cost. */
	series->readings.items[0].tally.sum -= 99;
	assert_int_equal(instructions(&scene, NULL)->value, 500);
}

TEST(what_was_not_measured_is_absent)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a");
	const struct row *row;

	series->run_cnt = series->lost[LOSS_NO_EXIT] = 5;
	row = instructions(&scene, NULL);
	assert_true(row->has_runs && !row->has_value && !row->per_run.has_mean);
	assert_non_null(strstr(row->error, "no_exit"));

	series->error = xstrdup("refused");
	assert_false(instructions(&scene, NULL)->has_runs);
}

TEST(no_total_is_made_from_a_sliver_of_the_runs)
{
	static const struct {
		__u64 measured, lost, skipped;
		bool has_total;
	} cases[] = {
		{ 1, 38, 0, false },   { 1, 1, 0, true },     { 50, 950, 0, false },
		{ 100, 900, 0, true }, { 9, 0, 8991, false }, { 10, 0, 9990, true },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		SCENE scene = {};
		struct series *series = scene_add(&scene, "a");
		const struct row *row;

		scene_run(series, cases[i].measured, 70);
		series->run_cnt += cases[i].lost + cases[i].skipped;
		series->lost[LOSS_NO_EXIT] = cases[i].lost;
		row = instructions(&scene, NULL);
		assert_int_equal(row->has_value, cases[i].has_total);
		assert_int_equal(!row->error, cases[i].has_total);
		assert_float_equal(row->per_run.mean, 70, 0);
	}
}

TEST(one_long_run_does_not_stand_for_many_lost_ones)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a");

	scene_run(series, 199, 70);
	scene_run(series, 1, 1000000);
	series->run_cnt += series->lost[LOSS_NO_EXIT] = 1000;
	assert_false(instructions(&scene, NULL)->has_value);
}

TEST(callees_and_their_probes_come_off)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a");
	struct tally *tally = &series->readings.items[0].tally;
	const struct row *row;

	scene_run(series, 10, 100);
	series->has_self = true;
	tally->sum += tally->nested = 9000;
	tally->callees = 700;
	row = instructions(&scene, NULL);
	assert_float_equal(row->per_run.mean, 100, 0);
	assert_float_equal(row->self_mean, 30, 0);
}

TEST(a_cost_below_the_baseline_is_zero_with_a_note)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a");
	const struct row *row;

	scene_run(series, 10, 0);
	series->readings.items[0].tally.sum -= 30;
	row = instructions(&scene, NULL);
	assert_int_equal(row->value, 0);
	assert_true(notes_have(&row->notes, NOTE_NEAR_OVERHEAD));
}

TEST(a_functions_time_is_doubted_below_half_the_probe_cost)
{
	for (__u64 cost = 249; cost <= 250; cost++) {
		SCENE scene = {};
		struct series *series = scene_add(&scene, "a");

		series->method = "uprobe";
		scene.metrics.items[0].unit = "ns";
		scene_run(series, 10, cost);
		assert_int_equal(notes_have(&instructions(&scene, NULL)->notes, NOTE_NEAR_OVERHEAD),
				 cost < SCENE_PROBE_COST / 2);
	}
}

static void copy_series(const struct series *series, struct snapshot *into)
{
	struct series *copy = snapshot_add(into, series->target, series->method);

	copy->run_cnt = series->run_cnt;
	vec_for(reading, &series->readings)
		tally_merge(&series_add(copy, reading->metric)->tally, &reading->tally);
}

TEST(intervals_add_up_and_have_their_own_range)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a");
	__u64 total = 0;
	__u64 seed = 3;

	series->readings.items[0].overhead.per_run -= 0.37;
	for (int interval = 0; interval < 300; interval++) {
		AUTO(snapshot_clear) struct snapshot before = {};
		__u64 runs = random_bits(&seed, 10) + 1;
		__u64 cost = random_bits(&seed, 20) + 1;
		const struct row *row;

		copy_series(series, &before);
		scene_run(series, runs, cost);
		row = instructions(&scene, &before);
		assert_int_equal(row->run_cnt, runs);
		assert_in_range(row->per_run.min, cost - cost / 32, cost);
		assert_in_range(row->per_run.max, cost, cost + cost / 32);
		total += row->value;
	}
	assert_int_equal(total, instructions(&scene, NULL)->value);
}

static void check_order(struct scene *scene, enum sort_field sort, const char *expected)
{
	char order[8] = "";
	size_t count = 0;

	scene->view.sort = sort;
	snprintf(scene->view.sort_metric, sizeof(scene->view.sort_metric), "instructions");
	scene_report(scene, NULL);
	for (size_t i = 0; i < scene->report->rows.count; i += 2)
		order[count++] = scene->report->rows.items[i].target->name[0];
	assert_string_equal(order, expected);
}

TEST(targets_are_sorted_cut_and_hidden)
{
	SCENE scene = {};

	scene_add(&scene, "idle");
	scene_add(&scene, "named");
	scene.targets.items[1]->named = true;
	scene_run(scene_add(&scene, "often"), 100, 2);
	scene_run(scene_add(&scene, "dear"), 1, 150);
	scene_run(scene_add(&scene, "total"), 10, 50);
	check_order(&scene, SORT_DEFAULT, "todn");
	assert_int_equal(scene.report->idle, 1);
	check_order(&scene, SORT_MEAN, "dton");
	check_order(&scene, SORT_RUNS, "otdn");
	scene.view.zeros = true;
	check_order(&scene, SORT_NAME, "dinot");
	scene.view.limit = 2;
	check_order(&scene, SORT_MAX, "dt");
	assert_int_equal(scene.report->cut, 3);
}

RUN_TESTS(cmocka_unit_test(the_total_covers_runs_that_were_not_measured),
	  cmocka_unit_test(a_total_is_no_less_than_the_longest_run),
	  cmocka_unit_test(what_was_not_measured_is_absent),
	  cmocka_unit_test(no_total_is_made_from_a_sliver_of_the_runs),
	  cmocka_unit_test(one_long_run_does_not_stand_for_many_lost_ones),
	  cmocka_unit_test(callees_and_their_probes_come_off),
	  cmocka_unit_test(a_cost_below_the_baseline_is_zero_with_a_note),
	  cmocka_unit_test(a_functions_time_is_doubted_below_half_the_probe_cost),
	  cmocka_unit_test(intervals_add_up_and_have_their_own_range),
	  cmocka_unit_test(targets_are_sorted_cut_and_hidden))

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Times under uprobes whose cost has moved since calibration. */
#include "scene.h"
#include "unit.h"

#define RUNS 100
#define CALIBRATED_NS 8000

/* A function of `true_ns`, whose probes now take `probe_ns` of its readings. */
static const struct row *measure(struct scene *scene, __u64 true_ns, __u64 probe_ns)
{
	struct series *series = scene_add(scene, "f");
	struct reading *reading = series->readings.items;
	__u64 cost = growth(CALIBRATED_NS, true_ns + probe_ns);

	assert_int_equal(metric_parse("time", &scene->metrics.items[0]), 0);
	series->method = "uprobe";
	series->run_cnt = RUNS;
	series->readings.count = 1;
	reading->overhead = (struct calibration){ true, CALIBRATED_NS, 100 };
	reading->tally = (struct tally){
		.count = RUNS, .sum = RUNS * (true_ns + probe_ns), .min = cost, .max = cost
	};
	tally_add_bucket(&reading->tally, hist_bucket(cost), RUNS);
	return scene_report(scene, NULL)->rows.items;
}

TEST(the_interval_of_a_short_function_holds_the_truth)
{
	for (__u64 probe_ns = 4800; probe_ns <= 10800; probe_ns += 500) {
		SCENE scene = {};
		const struct row *row = measure(&scene, 1067, probe_ns);

		assert_true(row->has_ci95 && row->ci95[0] <= 1067 && row->ci95[1] >= 1067);
	}
}

TEST(the_interval_of_a_short_function_holds_the_truth_after_a_preemption)
{
	const __u64 preempted_ns = 4000000;
	SCENE scene = {};
	struct tally *tally;

	measure(&scene, 1067, CALIBRATED_NS);
	tally = &scene.snapshot.series.items->readings.items->tally;
	tally->count++;
	tally->sum += preempted_ns + CALIBRATED_NS;
	tally->max = preempted_ns;
	tally_add_bucket(tally, hist_bucket(preempted_ns), 1);
	scene.snapshot.series.items->run_cnt++;
	scene_report(&scene, NULL);
	assert_true(scene.report->rows.items->per_run.mean > 40000);
	assert_true(scene.report->rows.items->has_ci95 &&
		    scene.report->rows.items->ci95[0] <= 1067);
}

TEST(text_shows_a_bound_in_place_of_a_median_of_zero)
{
	SCENE scene = {};
	AUTO_FREE char *text = NULL;

	assert_int_equal(measure(&scene, 1067, 6500)->per_run.p50, 0);
	text = scene_print(&scene, FORMAT_TEXT, false);
	assert_has(text, "<400 us  time     <4.00 us  <4.00 us  <4.00 us  <4.00 us\n");
}

TEST(a_long_function_keeps_its_figures)
{
	SCENE scene = {};
	AUTO_FREE char *text = NULL;

	assert_false(measure(&scene, 50000, CALIBRATED_NS)->has_ci95);
	text = scene_print(&scene, FORMAT_TEXT, false);
	assert_has(text, "5.00 ms  time     50.0 us  50.0 us  50.0 us  50.0 us\n");
}

RUN_TESTS(cmocka_unit_test(the_interval_of_a_short_function_holds_the_truth),
	  cmocka_unit_test(the_interval_of_a_short_function_holds_the_truth_after_a_preemption),
	  cmocka_unit_test(text_shows_a_bound_in_place_of_a_median_of_zero),
	  cmocka_unit_test(a_long_function_keeps_its_figures))

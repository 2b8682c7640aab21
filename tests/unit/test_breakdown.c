// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A dimension's row is all that the results and the formats need to know of it. */
#include "scene.h"
#include "unit.h"

#define BY_JOB ((enum dimension)0)

/* The linker takes this in place of the program's table. */
const struct dimension_spec dimensions[DIMENSION_COUNT] = {
	[BY_JOB] = { "by_job", "job", "job_name", "by job", .ranked = true },
	[1 ... DIMENSION_COUNT - 1] = { "by_ret", "ret", "verdict", "by return value",
					.needs_runs = true, .return_values = true },
};

static void add_runs(struct series *series, enum dimension by, __s64 key, __u64 runs, __u64 each)
{
	struct slice *slice = slices_get(&series->by[by], key);

	scene_run(series, runs, each);
	slice->run_cnt += runs;
	slice->tallies[0].count += runs;
	slice->tallies[0].sum += runs * (each + SCENE_PROBE_COST);
}

static struct series *add_jobs(struct scene *scene)
{
	struct series *series = scene_add(scene, "a");

	scene->view.by[BY_JOB] = true;
	add_runs(series, BY_JOB, SLICE_OTHER, 10, 90);
	add_runs(series, BY_JOB, 5, 10, 10);
	add_runs(series, BY_JOB, SLICE_SOFTIRQ, 10, 20);
	add_runs(series, BY_JOB, 9, 10, 40);
	slices_get(&series->by[BY_JOB], 9)->name = xstrdup("x\"\n");
	series->readings.count = 1;
	tally_clear(&series->readings.items[1].tally);
	return series;
}

TEST(ranked_entries_are_in_every_format)
{
	SCENE scene = {};
	AUTO_FREE char *text = NULL;
	AUTO_FREE char *json = NULL;
	AUTO_FREE char *samples = NULL;

	add_jobs(&scene);
	text = scene_print(&scene, FORMAT_TEXT, false);
	assert_has(text, "a: instructions by job\n"
			 "  job  runs  total  share  per run\n"
			 "    9    10    400  25.0%     40.0  x\"\\x0a\n"
			 "    -    10    200  12.5%     20.0  (softirq)\n"
			 "    5    10    100   6.2%     10.0\n"
			 "    -    10    900  56.2%     90.0  (other)\n");
	json = scene_print(&scene, FORMAT_JSON, false);
	assert_has(json, ":[{\"job\":9,\"name\":\"x\\\"\\n\",\"run_cnt\":10,");
	assert_has(json, "\"value\":100},{\"job\":null,\"name\":\"(other)\",");
	samples = scene_print(&scene, FORMAT_PROMETHEUS, false);
	assert_has(samples, "\nbpfprof_by_job_runs_total{kind=\"prog\",name=\"a\",type=\"xdp\","
			    "job=\"9\",job_name=\"x\\\"\\n\"} 10\n");
	assert_has(samples, "\nbpfprof_by_job_instructions_total{kind=\"prog\",name=\"a\","
			    "type=\"xdp\",job_name=\"(softirq)\"} 5200\n");
}

TEST(sampled_entries_share_the_total_and_have_no_runs)
{
	SCENE scene = {};
	struct series *series = add_jobs(&scene);
	AUTO_FREE char *samples = NULL;
	const struct row *row;
	__u64 total = 0;

	series->by[BY_JOB].sampled = true;
	row = scene_report(&scene, NULL)->rows.items;
	vec_for(slice, &row->by[BY_JOB]) {
		assert_true(slice->has_value && !slice->has_runs && !slice->per_run.has_mean);
		total += slice->value;
	}
	assert_in_range(total, row->value - 2, row->value + 2);
	samples = scene_print(&scene, FORMAT_PROMETHEUS, false);
	assert_has(samples, "bpfprof_by_job_instructions_total");
	assert_null(strstr(samples, "by_job_runs"));
	assert_null(strstr(samples, "by_job_instructions_measured"));
}

TEST(an_interval_has_only_the_keys_that_ran_in_it)
{
	SCENE earlier = {};
	SCENE scene = {};
	struct series *series = add_jobs(&scene);
	const struct row_slices *slices;

	add_jobs(&earlier)->target = series->target;
	add_runs(series, BY_JOB, 5, 3, 70);
	slices = &scene_report(&scene, &earlier.snapshot)->rows.items->by[BY_JOB];
	assert_int_equal(slices->count, 1);
	assert_int_equal(slices->items->key, 5);
	assert_int_equal(slices->items->value, 210);
}

TEST(no_return_value_is_reserved)
{
	SCENE scene = { .view.by[BY_RET] = true };
	AUTO_FREE char *json = NULL;

	add_runs(scene_add(&scene, "a"), BY_RET, SLICE_OTHER, 1, 1);
	json = scene_print(&scene, FORMAT_JSON, false);
	assert_has(json, "\"ret\":-9223372036854775808,\"name\":null");
}

TEST(a_missing_breakdown_is_noted)
{
	SCENE scene = { .view.by[BY_JOB] = true };

	scene_run(scene_add(&scene, "a"), 1, 50);
	scene_report(&scene, NULL);
	report_note_missing_views(scene.report, &(struct view){ .hist = true });
	assert_false(notes_have(&scene.report->rows.items->notes, NOTE_NO_BREAKDOWN));
	report_note_missing_views(scene.report, &scene.view);
	assert_has(scene.report->rows.items->notes.items->text, "there is no by_job");
}

RUN_TESTS(cmocka_unit_test(ranked_entries_are_in_every_format),
	  cmocka_unit_test(sampled_entries_share_the_total_and_have_no_runs),
	  cmocka_unit_test(an_interval_has_only_the_keys_that_ran_in_it),
	  cmocka_unit_test(no_return_value_is_reserved),
	  cmocka_unit_test(a_missing_breakdown_is_noted))

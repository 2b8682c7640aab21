// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/plausible.h"

#include "base/clock.h"
#include "scene.h"
#include "unit.h"

#define CPUS 4
#define RUN_NS (10 * NS_PER_S)

static struct series *add_target(struct scene *scene, const struct target_kind *kind,
				 const char *type)
{
	struct target *target = targets_add(&scene->targets, kind, "a");

	target->type = xstrdup(type);
	scene->snapshot.elapsed_ns = RUN_NS;
	return snapshot_add(&scene->snapshot, target, kind == &func_kind ? "uprobe" : "fentry");
}

static struct reading *measure(struct scene *scene, struct series *series, const char *name,
			       __u64 runs, __u64 each)
{
	int index = metric_set_ensure(&scene->metrics, name);
	struct reading *reading = series_add(series, &scene->metrics.items[index]);

	series->run_cnt = runs;
	reading->tally =
		(struct tally){ .count = runs, .sum = runs * each, .min = each, .max = each };
	tally_add_bucket(&reading->tally, hist_bucket(each), runs);
	return reading;
}

/* Whether the metric's row was withdrawn, which leaves it the count of runs and nothing else. */
static bool is_withdrawn(const struct scene *scene, const char *name)
{
	struct machine machine = { .cpus = CPUS };
	AUTO(report_freep)
	struct report *report = report_between(NULL, &scene->snapshot, &scene->view, &machine);

	vec_for(row, &report->rows) {
		bool noted = notes_have(&row->notes, NOTE_IMPLAUSIBLE);

		if (strcmp(row->metric->name, name) != 0)
			continue;
		assert_true(row->has_runs && row->run_cnt);
		assert_true(noted == !row->has_value && noted == !row->per_run.has_mean);
		assert_int_equal(noted, row->error != NULL);
		return noted;
	}
	fail_msg("%s has no row", name);
	return false;
}

TEST(cpu_time_cannot_exceed_elapsed_time)
{
	for (int wrong = 0; wrong < 2; wrong++) {
		SCENE scene = {};
		struct series *series = add_target(&scene, &func_kind, NULL);

		measure(&scene, series, "time", 200, 263 * NS_PER_US);
		measure(&scene, series, "cpu_time", 200, (wrong ? 1000 : 263) * NS_PER_US);
		assert_int_equal(is_withdrawn(&scene, "cpu_time"), wrong);
		assert_false(is_withdrawn(&scene, "time"));
	}
}

TEST(a_total_is_bounded_by_the_cpus_or_the_threads)
{
	static const struct {
		const char *type; /* NULL for a function */
		const char *metric;
		__u64 threads;
		__u64 max_runs; /* of a second each */
	} cases[] = {
		{ NULL, "time", 1, 10 },
		{ NULL, "time", 100, 1000 },
		{ NULL, "cpu_time", 100, 10UL * CPUS },
		{ "xdp", "time", 0, 20UL * CPUS },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(cases); i++) {
		SCENE scene = {};
		bool wrong = i % 2;
		const char *type = cases[i / 2].type;
		struct series *series = add_target(&scene, type ? &prog_kind : &func_kind, type);

		series->max_at_once = cases[i / 2].threads;
		measure(&scene, series, cases[i / 2].metric, cases[i / 2].max_runs << wrong,
			NS_PER_S);
		assert_int_equal(is_withdrawn(&scene, cases[i / 2].metric), wrong);
	}
}

TEST(programs_that_can_sleep_may_overlap_without_bound)
{
	SCENE scene = {};

	measure(&scene, add_target(&scene, &prog_kind, "lsm"), "time", 100000, NS_PER_S);
	assert_false(is_withdrawn(&scene, "time"));
}

TEST(no_run_is_longer_than_the_measurement)
{
	SCENE scene = {};

	measure(&scene, add_target(&scene, &prog_kind, "lsm"), "time", 1, 2 * RUN_NS);
	assert_true(is_withdrawn(&scene, "time"));
}

TEST(the_probes_cannot_cost_more_than_all_cpu_time)
{
	SCENE scene = {};
	struct series *series = add_target(&scene, &func_kind, NULL);
	struct reading *reading = measure(&scene, series, "time", 1000000, 10);

	reading->overhead = (struct calibration){ .done = true, .per_run = 8 * NS_PER_US };
	assert_false(is_withdrawn(&scene, "time"));
	reading->overhead.per_run *= 10;
	assert_true(is_withdrawn(&scene, "time"));
}

TEST(cycles_cannot_stand_still_but_other_counters_can)
{
	SCENE scene = {};
	struct series *series = add_target(&scene, &prog_kind, "xdp");

	measure(&scene, series, "cycles", 100, 0);
	measure(&scene, series, "instructions", 100, 1);
	measure(&scene, series, "llc_misses", 100, 0);
	assert_true(is_withdrawn(&scene, "cycles"));
	assert_false(is_withdrawn(&scene, "instructions"));
	assert_false(is_withdrawn(&scene, "llc_misses"));
}

RUN_TESTS(cmocka_unit_test(cpu_time_cannot_exceed_elapsed_time),
	  cmocka_unit_test(a_total_is_bounded_by_the_cpus_or_the_threads),
	  cmocka_unit_test(programs_that_can_sleep_may_overlap_without_bound),
	  cmocka_unit_test(no_run_is_longer_than_the_measurement),
	  cmocka_unit_test(the_probes_cannot_cost_more_than_all_cpu_time),
	  cmocka_unit_test(cycles_cannot_stand_still_but_other_counters_can))

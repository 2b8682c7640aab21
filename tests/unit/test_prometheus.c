// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/clock.h"
#include "format/format.h"
#include "format/prometheus.h"
#include "random.h"
#include "scene.h"
#include "unit.h"

#define REGISTRY AUTO(registry_clear) struct registry
#define FILTER "{kind=\"prog\",name=\"filter\",type=\"xdp\""

static char *render(const struct registry *registry, const struct report *present)
{
	char *text;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	prometheus_put(out, registry, present);
	fclose(out);
	return text;
}

static char *render_scene(struct scene *scene)
{
	REGISTRY registry = {};

	registry_add(&registry, scene_report(scene, NULL), 0);
	return render(&registry, scene->report);
}

#define assert_holds(text, part)                              \
	do {                                                  \
		if (!strstr(text, part))                      \
			fail_msg("no %s in\n%s", part, text); \
	} while (0)

TEST(equal_labels_are_summed_and_totals_stay_raw)
{
	SCENE scene = { .view.hist = true };
	AUTO_FREE char *text = NULL;

	scene_run(scene_add(&scene, "filter"), 10, 15);
	scene_run(scene_add(&scene, "filter"), 5, 16);
	scene.snapshot.series.items[1].run_cnt += 3;
	scene.snapshot.series.items[1].lost[LOSS_NO_EXIT] = 3;
	text = render_scene(&scene);
	assert_holds(text, "# TYPE bpfprof_runs_total counter\nbpfprof_runs_total" FILTER "} 18\n");
	assert_holds(text, "\nbpfprof_instructions_total" FILTER "} 7730\n");
	assert_holds(text, "\nbpfprof_instructions_overhead_total" FILTER "} 7500\n");
	assert_holds(text, "\nbpfprof_instructions_measured_runs_total" FILTER "} 15\n");
	assert_holds(text, "\nbpfprof_run_instructions_bucket" FILTER ",le=\"3\"} 0\n");
	assert_holds(text, "\nbpfprof_run_instructions_bucket" FILTER ",le=\"15\"} 10\n");
	assert_holds(text, "\nbpfprof_run_instructions_bucket" FILTER ",le=\"63\"} 15\n");
	assert_holds(text, "\nbpfprof_run_instructions_bucket" FILTER ",le=\"+Inf\"} 15\n");
	assert_holds(text, "\nbpfprof_run_instructions_sum" FILTER "} 230\n");
	assert_holds(text, "\nbpfprof_lost_runs_total" FILTER
			   ",metric=\"cycles\",reason=\"no_exit\"} 3\n");
}

TEST(time_is_in_seconds_to_the_nanosecond_and_other_events_share_a_family)
{
	SCENE scene = { .view.hist = true };
	AUTO_FREE char *text = NULL;

	scene_run(scene_add(&scene, "filter"), 20000000000001, 500);
	assert_int_equal(metric_parse("time", &scene.metrics.items[0]), 0);
	assert_int_equal(metric_parse("r01c2:k", &scene.metrics.items[1]), 0);
	text = render_scene(&scene);
	assert_holds(text, "\nbpfprof_time_seconds_total" FILTER "} 20000000.000001000\n");
	assert_holds(text, "\nbpfprof_run_time_seconds_bucket" FILTER ",le=\"2.55e-07\"} 0\n");
	assert_holds(text,
		     "\nbpfprof_events_total" FILTER ",event=\"r01c2:k\"} 30000000000001500\n");
}

TEST(what_was_not_measured_has_no_sample)
{
	SCENE scene = {};
	AUTO_FREE char *text = NULL;
	struct series *series = scene_add(&scene, "filter");

	scene_run(series, 4, 1);
	series->readings.items[1].error = xstrdup("no PMU");
	scene_add(&scene, "refused")->error = xstrdup("no BTF");
	text = render_scene(&scene);
	assert_null(strstr(text, "cycles"));
	assert_null(strstr(text, "_total{kind=\"prog\",name=\"refused\""));
	assert_holds(text, "\nbpfprof_target_notes" FILTER ",code=\"not_measured\"} 1\n");
	assert_holds(text, "\nbpfprof_target_notes{kind=\"prog\",name=\"refused\"");
}

TEST(names_are_escaped_and_those_that_become_equal_are_summed)
{
	SCENE scene = {};
	AUTO_FREE char *text = NULL;

	scene_run(scene_add(&scene, "a\"b\\c\nd\xff"), 1, 1);
	scene_run(scene_add(&scene, "a\"b\\c\nd\xfe"), 2, 1);
	text = render_scene(&scene);
	assert_holds(text, "name=\"a\\\"b\\\\c\\nd\xef\xbf\xbd\",type=\"xdp\"} 3\n");
}

TEST(every_run_is_in_the_first_bucket_that_holds_it)
{
	SCENE scene = { .view.hist = true };
	REGISTRY registry = {};
	struct series *series = scene_add(&scene, "filter");
	const struct metric *metric = series->readings.items[0].metric;
	__u64 expected[REGISTRY_BOUNDS + 1] = {};
	__u64 seed = 7;
	double sum = 0;

	for (size_t i = 0; i < 5000; i++) {
		__u64 cost = i < 2UL * REGISTRY_BOUNDS ? registry_bound(metric, i / 2) + i % 2
						       : random_bits(&seed, 24);
		size_t bucket = 0;

		while (bucket < REGISTRY_BOUNDS && cost > registry_bound(metric, bucket))
			bucket++;
		expected[bucket]++;
		sum += (double)cost;
		scene_run(series, 1, cost);
	}
	registry_add(&registry, scene_report(&scene, NULL), 0);
	for (size_t i = 0; i < registry.metrics.count; i++) {
		const struct registry_cell *cell = &registry.entries.items[0]->cells.items[i];

		if (strcmp(registry.metrics.items[i].name, metric->name) != 0)
			continue;
		assert_memory_equal(cell->buckets, expected, sizeof(expected));
		sum = (double)cell->bucket_sum / sum;
	}
	assert_true(sum > 0.984 && sum < 1.016);
}

TEST(a_series_outlives_its_program_for_an_hour)
{
	SCENE scene = {};
	REGISTRY registry = {};
	const struct report none = {};

	scene_run(scene_add(&scene, "filter"), 5, 1);
	registry_add(&registry, scene_report(&scene, NULL), 0);
	registry_expire(&registry, &none, 3599 * NS_PER_S);
	registry_add(&registry, scene.report, 3599 * NS_PER_S);
	registry_expire(&registry, scene.report, 9000 * NS_PER_S);
	assert_int_equal(registry_find(&registry, scene.targets.items[0])->runs, 10);
	registry_expire(&registry, &none, 12601 * NS_PER_S);
	assert_int_equal(registry.entries.count, 0);
}

TEST(a_full_registry_sums_the_rest_until_it_has_room)
{
	SCENE old = {};
	SCENE new = {};
	REGISTRY registry = { .limit = 2 };
	AUTO_FREE char *text = NULL;

	scene_run(scene_add(&old, "a"), 1, 1);
	scene_run(scene_add(&old, "b"), 1, 1);
	scene_run(scene_add(&new, "filter"), 7, 1);
	registry_add(&registry, scene_report(&old, NULL), 0);
	registry_add(&registry, scene_report(&new, NULL), 301 * NS_PER_S);
	assert_null(registry_find(&registry, new.targets.items[0]));
	registry_expire(&registry, new.report, 301 * NS_PER_S);
	registry_add(&registry, new.report, 302 * NS_PER_S);
	text = render(&registry, new.report);
	assert_holds(text, "counter\nbpfprof_runs_total{kind=\"prog\",name=\"(other)\"} 7\n"
			   "bpfprof_runs_total" FILTER "} 7\n#");
}

RUN_TESTS(cmocka_unit_test(equal_labels_are_summed_and_totals_stay_raw),
	  cmocka_unit_test(time_is_in_seconds_to_the_nanosecond_and_other_events_share_a_family),
	  cmocka_unit_test(what_was_not_measured_has_no_sample),
	  cmocka_unit_test(names_are_escaped_and_those_that_become_equal_are_summed),
	  cmocka_unit_test(every_run_is_in_the_first_bucket_that_holds_it),
	  cmocka_unit_test(a_series_outlives_its_program_for_an_hour),
	  cmocka_unit_test(a_full_registry_sums_the_rest_until_it_has_room))

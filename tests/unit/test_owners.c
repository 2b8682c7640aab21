// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "random.h"
#include "scene.h"
#include "unit.h"

/* A program of that process with a page of code, and a map of a million bytes that it may share. */
static struct series *add_owned(struct scene *scene, pid_t pid, __u32 map, __u64 runs, __u64 cost)
{
	struct series *series = scene_add(scene, "program");
	struct attach_info *attach_info = series->target->detail;

	*attach_info = (struct attach_info){ .located = true,
					     .owner = { pid != 0, pid, .comm = "agent" },
					     .code_bytes = 4096,
					     .memory_bytes = 1004096 };
	*vec_push(&attach_info->maps) = (struct map_size){ map, 1000000 };
	if (runs)
		scene_run(series, runs, cost);
	scene->view.group_owner = true;
	return series;
}

static const struct row *instructions_of(const struct report *report, pid_t pid)
{
	vec_for(row, &report->rows) {
		if (row->target->attach_info->owner.pid == pid &&
		    !strcmp(row->metric->name, "instructions"))
			return row;
	}
	return NULL;
}

TEST(any_programs_add_up_to_their_owners)
{
	for (__u64 round = 1; round <= 200; round++) {
		__u64 runs[4] = {}, totals[4] = {}, hooks[4] = {}, maps[4] = {}, programs[4] = {};
		SCENE scene = { .view.zeros = true };
		__u64 seed = round;

		for (__u64 left = 1 + random_bits(&seed, 4); left; left--) {
			pid_t pid = (pid_t)(random_next(&seed) >> 62);
			__u32 map = random_next(&seed) >> 62;
			__u64 count = random_bits(&seed, 12);
			__u64 cost = random_bits(&seed, 12);
			__u64 hook = random_bits(&seed, 12);
			struct series *series = add_owned(&scene, pid, map, count, cost);

			series->hook_kind = "uprobe";
			series->readings.items[0].hook =
				(struct calibration){ true, (double)hook, 0 };
			runs[pid] += count;
			totals[pid] += count * cost;
			hooks[pid] += count * hook;
			maps[pid] |= 1U << map;
			programs[pid]++;
		}
		scene_report(&scene, NULL);
		for (pid_t pid = 0; pid < 4; pid++) {
			const struct row *row = instructions_of(scene.report, pid);

			assert_int_equal(row != NULL, programs[pid] != 0);
			if (!row)
				continue;
			assert_string_equal(row->target->name, pid ? "agent" : "(none)");
			assert_int_equal(row->run_cnt, runs[pid]);
			assert_int_equal(row->value, totals[pid]);
			assert_int_equal(row->hook.total, totals[pid] + hooks[pid]);
			assert_int_equal(row->target->attach_info->memory_bytes,
					 4096 * programs[pid] +
						 1000000ULL * __builtin_popcountll(maps[pid]));
		}
	}
}

TEST(a_sampled_chain_has_its_runs_once_and_all_of_its_cost)
{
	SCENE scene = {};

	add_owned(&scene, 1, 1, 100, 10);
	add_owned(&scene, 1, 1, 100, 500)->borrowed_runs = 100;
	assert_int_equal(instructions_of(scene_report(&scene, NULL), 1)->run_cnt, 100);
	assert_float_equal(instructions_of(scene.report, 1)->per_run.mean, 510, 0);
}

TEST(an_freplace_program_is_in_the_cost_of_the_one_that_it_extends)
{
	SCENE scene = {};

	add_owned(&scene, 1, 1, 100, 600);
	add_owned(&scene, 1, 1, 100, 500);
	scene.targets.items[1]->extends = scene.targets.items[0]->id;
	assert_int_equal(instructions_of(scene_report(&scene, NULL), 1)->value, 60000);
}

TEST(what_was_not_measured_is_named_or_makes_the_row_null)
{
	SCENE scene = {};
	const struct row *row;

	add_owned(&scene, 1, 1, 100, 10);
	add_owned(&scene, 1, 1, 0, 0)->error = xstrdup("no BTF");
	add_owned(&scene, 2, 1, 0, 0);
	add_owned(&scene, 2, 1, 50, 10)->readings.items[0].error = xstrdup("no counter");
	add_owned(&scene, 3, 1, 50, 10)->hook_kind = "xdp";
	row = instructions_of(scene_report(&scene, NULL), 1);
	assert_true(row->has_value && notes_have(&row->notes, NOTE_NOT_MEASURED));
	row = instructions_of(scene.report, 2);
	assert_false(row->has_value);
	assert_has(row->error, "no counter");
	assert_false(instructions_of(scene.report, 3)->hook.has_total);
}

RUN_TESTS(cmocka_unit_test(any_programs_add_up_to_their_owners),
	  cmocka_unit_test(a_sampled_chain_has_its_runs_once_and_all_of_its_cost),
	  cmocka_unit_test(an_freplace_program_is_in_the_cost_of_the_one_that_it_extends),
	  cmocka_unit_test(what_was_not_measured_is_named_or_makes_the_row_null))

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The parts of the uprobe method that need no kernel. */
#include "host/processes.h"
#include "method/uprobe/state.h"
#include "switch_check.h"

#include "random.h"
#include "unit.h"

#define MAX_SUBJECTS 40

struct scenario {
	struct binary files[2];
	struct target target;
	struct func_plan plans[MAX_SUBJECTS];
	struct probed_func funcs[MAX_SUBJECTS];
	size_t count;
	struct layout layout;
	struct point_ranges ranges;
};

static void scenario_clear(struct scenario *scenario)
{
	for (size_t i = 0; i < scenario->count; i++) {
		vec_free(&scenario->plans[i].sites);
		free(scenario->funcs[i].error);
		free(scenario->funcs[i].count_only);
	}
	layout_clear(&scenario->layout);
	vec_free(&scenario->ranges);
}

static struct func_plan *add_function(struct scenario *scenario, int file, __u64 entry,
				      enum pairing pairing)
{
	struct func_plan *plan = &scenario->plans[scenario->count];

	scenario->target.name = "f";
	*plan = (struct func_plan){ .binary = &scenario->files[file], .entry = entry };
	scenario->funcs[scenario->count++] = (struct probed_func){ .target = &scenario->target,
								   .plan = plan,
								   .pairing = pairing };
	return plan;
}

static void add_site(struct func_plan *plan, __u64 offset, enum site_kind kind)
{
	*vec_push(&plan->sites) =
		(struct site){ .offset = offset, .kind = kind, .insn_class = INSN_RET };
}

static void lay_out(struct scenario *scenario)
{
	layout_add(&scenario->layout, scenario->funcs, 0, scenario->count, &scenario->ranges);
}

/* There must be exactly one. */
static const struct point *point_at(const struct scenario *scenario, const struct binary *file,
				    __u64 offset)
{
	size_t matches = 0;
	size_t found = 0;

	vec_for(range, &scenario->ranges) {
		for (size_t i = range->first; i < range->first + range->count; i++) {
			if (range->binary == file && scenario->layout.offsets.items[i] == offset) {
				found = i;
				matches++;
			}
		}
	}
	assert_int_equal(matches, 1);
	return &scenario->layout.points.items[found];
}

TEST(an_empty_function_has_one_point_for_both_ends)
{
	AUTO(scenario_clear) struct scenario scenario = {};

	add_site(add_function(&scenario, 0, 16, PAIR_SITES), 16, SITE_RET);
	lay_out(&scenario);
	assert_int_equal(scenario.layout.points.count, 1);
	assert_int_equal(point_at(&scenario, scenario.files, 16)->flags,
			 POINT_ENTRY | POINT_OPENS | POINT_EXIT | POINT_RETURNS);
	assert_true(probed_func_is_instant(scenario.funcs));
}

TEST(only_functions_with_an_exit_in_common_share_a_group)
{
	AUTO(scenario_clear) struct scenario scenario = {};
	const struct binary *files = scenario.files;

	add_site(add_function(&scenario, 0, 16, PAIR_SITES), 40, SITE_RET);
	add_site(add_function(&scenario, 0, 32, PAIR_SITES), 40, SITE_RET);
	add_site(add_function(&scenario, 1, 16, PAIR_SITES), 40, SITE_RET);
	lay_out(&scenario);
	assert_true(point_at(&scenario, &files[0], 40)->flags & POINT_SHARED);
	assert_false(point_at(&scenario, &files[1], 40)->flags & POINT_SHARED);
	assert_int_not_equal(point_at(&scenario, &files[0], 40)->group,
			     point_at(&scenario, &files[1], 40)->group);
}

TEST(of_two_functions_with_one_entry_the_second_is_left_out)
{
	AUTO(scenario_clear) struct scenario scenario = {};

	add_function(&scenario, 0, 16, PAIR_NONE);
	add_site(add_function(&scenario, 0, 16, PAIR_SITES), 24, SITE_RET);
	lay_out(&scenario);
	assert_int_equal(scenario.layout.points.count, 1);
	assert_int_equal(point_at(&scenario, scenario.files, 16)->target, 0);
	assert_non_null(scenario.funcs[1].error);
}

TEST(a_loop_cannot_be_counted_without_its_exits)
{
	AUTO(scenario_clear) struct scenario scenario = {};

	add_function(&scenario, 0, 16, PAIR_SITES);
	add_function(&scenario, 0, 32, PAIR_SITES)->loops = true;
	for (size_t i = 0; i < scenario.count; i++)
		probed_func_count_only(&scenario.funcs[i], xstrdup("why"));
	assert_int_equal(scenario.funcs[0].pairing, PAIR_NONE);
	assert_int_equal(scenario.funcs[1].pairing, PAIR_LEFT_OUT);
}

static void check_subject(const struct scenario *scenario, size_t index)
{
	const struct probed_func *func = &scenario->funcs[index];
	const struct point *entry = point_at(scenario, func->plan->binary, func->plan->entry);

	assert_int_equal(entry->target, index);
	assert_int_equal(!!(entry->flags & POINT_OPENS), func->pairing != PAIR_NONE);
	assert_int_equal(!!(entry->flags & POINT_FAST), func->pairing == PAIR_RETURN);
	if (func->pairing != PAIR_SITES)
		return;
	/* The return probe uses a function's own index as its group. */
	assert_int_equal(scenario->funcs[entry->group].pairing, PAIR_SITES);
	vec_for(site, &func->plan->sites) {
		const struct point *exit = point_at(scenario, func->plan->binary, site->offset);

		assert_true(exit->flags & POINT_EXIT);
		assert_int_equal(exit->group, entry->group);
		assert_int_equal(exit->flags & POINT_SHARED, entry->flags & POINT_SHARED);
		assert_true(entry->reach >> exit->bit & 1);
	}
}

TEST(every_exit_finds_the_calls_of_its_functions)
{
	__u64 seed = 1;

	for (int round = 0; round < 300; round++) {
		AUTO(scenario_clear) struct scenario scenario = {};

		for (__u64 i = 0; i < MAX_SUBJECTS; i++) {
			enum pairing pairing = i % 3 ? PAIR_SITES : 1 + random_next(&seed) % 3;
			struct func_plan *plan =
				add_function(&scenario, (int)i % 2, 4 * i, pairing);

			for (__u64 sites = random_next(&seed) % 4; sites; sites--)
				add_site(plan, random_next(&seed) % 200, sites % 2);
		}
		lay_out(&scenario);
		for (size_t i = 0; i < scenario.count; i++)
			check_subject(&scenario, i);
	}
}

TEST(the_releases_whose_return_probe_trips_seccomp)
{
	static const char *const bad[] = { "6.11.0-29-generic", "6.11.11", "6.12-rc1",
					   "6.12.9+bpo-amd64",	"6.12.13", "6.13.2-arch1" };
	static const char *const good[] = { "6.1.0-50-cloud-amd64",
					    "6.10.14",
					    "6.12.14",
					    "6.12.122",
					    "6.13.3",
					    "6.14.0",
					    "7.11.0",
					    "5.11.0",
					    "" };

	for (size_t i = 0; i < ARRAY_SIZE(bad); i++)
		assert_true(uprobes_release_trips_seccomp(bad[i]));
	for (size_t i = 0; i < ARRAY_SIZE(good); i++)
		assert_false(uprobes_release_trips_seccomp(good[i]));
}

TEST(the_functions_that_a_return_probe_would_break)
{
	static const char *const broken[] = { "_start", "__sigsetjmp", "vfork",
					      "dlopen@GLIBC_2.2.5", "_Unwind_Resume" };
	static const char *const safe[] = { "start", "main", "fork", "restart", "", NULL };

	for (size_t i = 0; i < ARRAY_SIZE(broken); i++)
		assert_true(uprobes_needs_return_address(broken[i]));
	for (size_t i = 0; i < ARRAY_SIZE(safe); i++)
		assert_false(uprobes_needs_return_address(safe[i]));
}

TEST(a_process_name_cannot_fake_its_parent)
{
	struct process process;

	assert_true(process_parse("7 (sh) S 42 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 3 0 9", &process));
	assert_true(process.pid == 7 && process.parent == 42 && process.threads == 3);
	assert_true(process_parse("7 (a) S 1\n(b) R 42 7 7 0 -1 0 0 0 0 0 0 0 0 0 20 0 1 0 9",
				  &process));
	assert_true(process.parent == 42 && process.state == 'R');
	assert_false(process_parse("7 (sh) S 42 7", &process));
	assert_false(process_parse("7 (sh) S ", &process));
	assert_false(process_parse("7 (sh", &process));
}

/* A thread sleeps and wakes on any CPU, and the tracepoint misses one of those events. */
TEST(a_missed_switch_shows_before_the_next_hit_is_over)
{
	__u64 seed = 11;

	for (int round = 0; round < 1000; round++) {
		struct switch_check check = { .place = ON_CPU(0) };
		__u32 place = ON_CPU(0);

		for (int nap = 0; nap < 20; nap++) {
			__u64 fate = random_next(&seed) % 6;
			__u32 before = check.missed;

			if (fate != 0)
				switch_check_move(&check, place, OFF_CPU);
			place = ON_CPU(random_next(&seed) % 3);
			if (fate != 1)
				switch_check_move(&check, OFF_CPU, place);
			switch_check_move(&check, place, place);
			assert_int_equal(check.missed != before, fate <= 1);
		}
	}
}

RUN_TESTS(cmocka_unit_test(an_empty_function_has_one_point_for_both_ends),
	  cmocka_unit_test(only_functions_with_an_exit_in_common_share_a_group),
	  cmocka_unit_test(of_two_functions_with_one_entry_the_second_is_left_out),
	  cmocka_unit_test(a_loop_cannot_be_counted_without_its_exits),
	  cmocka_unit_test(every_exit_finds_the_calls_of_its_functions),
	  cmocka_unit_test(the_releases_whose_return_probe_trips_seccomp),
	  cmocka_unit_test(the_functions_that_a_return_probe_would_break),
	  cmocka_unit_test(a_process_name_cannot_fake_its_parent),
	  cmocka_unit_test(a_missed_switch_shows_before_the_next_hit_is_over))

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/slices.h"
#include "result/heavy_keys.h"
#include "unit.h"

static void add(struct series *series, __s64 key, __u64 runs, __u64 cost)
{
	struct slice *slice = slices_get(&series->by[BY_ARG], key);

	slice->run_cnt += runs;
	slice->tallies[0].sum += cost;
}

TEST(keys_are_heavy_by_their_runs_or_their_cost_in_the_interval)
{
	AUTO(series_clear) struct series before = {};
	AUTO(series_clear) struct series now = {};
	AUTO_FREE bool *is_heavy = NULL;

	add(&before, 0, 9000, 9000);
	add(&now, 3, 500, 500);
	add(&now, 0, 9010, 9010);
	add(&now, 2, 2, 70000);
	add(&now, 1, 10, 10);
	is_heavy = heavy_keys(&before, &now, BY_ARG, 2);
	assert_memory_equal(is_heavy, ((bool[]){ false, false, true, true }), 4);
}

TEST(a_key_with_most_runs_wins_and_keys_that_take_turns_do_not)
{
	struct key_vote vote = {};
	__u64 runs = 0;

	for (__u64 run = 0; run < 10000; run++)
		assert_false(key_wins(&vote, run % 2, 0));
	while (!key_wins(&vote, runs % 3 ? 7 : 100 + runs, 0))
		assert_in_range(++runs, 0, 3 * (FIRST_WINNING_LEAD + 1));
	assert_int_equal(vote.candidate, 7);
}

TEST(a_sampled_process_gets_its_slice_after_countless_others)
{
	const pid_t first = 1 << 23; /* above any pid_max, so that none has a name */
	const struct method_config config = { .by[BY_PROCESS] = true };
	AUTO(sample_slices_clear) struct sample_slices slices = {};
	struct sample sample = { .has_context = true, .weight = 1 };

	for (sample.pid = first; sample.pid < first + 5000; sample.pid++)
		sample_slices_add(&slices, &config, &sample, 0);
	for (int i = 0; i < 1000; i++)
		sample_slices_add(&slices, &config, &sample, 0);
	assert_in_range(slices_get(&slices.recent[BY_PROCESS], sample.pid)->tallies[0].sum,
			1000 - FIRST_WINNING_LEAD, 1000);
}

RUN_TESTS(cmocka_unit_test(keys_are_heavy_by_their_runs_or_their_cost_in_the_interval),
	  cmocka_unit_test(a_key_with_most_runs_wins_and_keys_that_take_turns_do_not),
	  cmocka_unit_test(a_sampled_process_gets_its_slice_after_countless_others))

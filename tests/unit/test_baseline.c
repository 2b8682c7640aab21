// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "unit.h"

#include "method/baseline.h"

TEST(interrupts_do_not_move_it)
{
	double readings[200];
	struct calibration result;

	for (size_t i = 0; i < ARRAY_SIZE(readings); i++)
		readings[i] = i % 20 ? 531 : 90000;
	result = baseline_of(readings, ARRAY_SIZE(readings));
	assert_true(result.done && result.per_run == 531 && result.spread == 0);
}

TEST(resolves_a_cost_between_two_steps_of_the_clock)
{
	double readings[200];
	struct calibration result;

	for (size_t i = 0; i < ARRAY_SIZE(readings); i++)
		readings[i] = i % 2 ? 48 : 64;
	result = baseline_of(readings, ARRAY_SIZE(readings));
	assert_true(result.per_run == 56 && result.spread == 16);
}

TEST(one_reading_is_its_own_baseline)
{
	struct calibration result = baseline_of((double[]){ 7 }, 1);

	assert_true(result.per_run == 7 && result.spread == 0);
}

TEST(a_steady_count_is_found_although_most_readings_were_interrupted)
{
	assert_true(steady_reading_of((double[]){ 4900, 1018, 3799, 1000, 4916 }, 5, 64) == 1009);
	assert_true(steady_reading_of((double[]){ 1000, 1018, 1022, 1000, 1010 }, 5, 64) == 1010);
}

TEST(a_count_that_varies_gives_its_median)
{
	assert_true(steady_reading_of((double[]){ 500, 100, 900, 300, 700 }, 5, 64) == 500);
	assert_true(steady_reading_of((double[]){ 500, 100, 900, 300, 910 }, 5, 64) == 500);
	assert_true(steady_reading_of((double[]){ 7 }, 1, 64) == 7);
}

RUN_TESTS(cmocka_unit_test(interrupts_do_not_move_it),
	  cmocka_unit_test(a_steady_count_is_found_although_most_readings_were_interrupted),
	  cmocka_unit_test(a_count_that_varies_gives_its_median),
	  cmocka_unit_test(resolves_a_cost_between_two_steps_of_the_clock),
	  cmocka_unit_test(one_reading_is_its_own_baseline))

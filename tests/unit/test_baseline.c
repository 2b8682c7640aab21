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

RUN_TESTS(cmocka_unit_test(interrupts_do_not_move_it),
	  cmocka_unit_test(resolves_a_cost_between_two_steps_of_the_clock),
	  cmocka_unit_test(one_reading_is_its_own_baseline))

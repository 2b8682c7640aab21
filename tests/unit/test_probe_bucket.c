// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "unit.h"

#include "abi.h"
#include "random.h"

TEST(agrees_at_every_edge)
{
	for (unsigned int bit = 0; bit < 64; bit++) {
		for (__u64 step = 0; step < 2ULL * HIST_STEPS; step++) {
			assert_int_equal(probe_bucket(step << bit), hist_bucket(step << bit));
			assert_int_equal(probe_bucket((step << bit) - 1),
					 hist_bucket((step << bit) - 1));
		}
	}
}

TEST(agrees_on_any_value)
{
	__u64 seed = 1;

	for (int i = 0; i < 100000; i++) {
		__u64 value = random_bits(&seed, 64);

		assert_int_equal(probe_bucket(value), hist_bucket(value));
	}
}

RUN_TESTS(cmocka_unit_test(agrees_at_every_edge), cmocka_unit_test(agrees_on_any_value))

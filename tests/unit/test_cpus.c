// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/cpus.h"

#include "unit.h"

TEST(a_list_may_have_gaps)
{
	AUTO(cpus_clear) struct cpus cpus = {};
	const int expected[] = { 0, 2, 3, 64 };

	assert_int_equal(cpus_parse("0,2-3,64", &cpus), 0);
	assert_int_equal(cpus.count, ARRAY_SIZE(expected));
	assert_memory_equal(cpus.items, expected, sizeof(expected));
}

TEST(a_bad_list_is_refused)
{
	static const char *const lists[] = { "",   "1,", "3-1",		  "1,1",
					     "0-", "-1", "0-99999999999", "a" };
	AUTO(cpus_clear) struct cpus cpus = {};

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		assert_true(cpus_parse(lists[i], &cpus) < 0);
}

RUN_TESTS(cmocka_unit_test(a_list_may_have_gaps), cmocka_unit_test(a_bad_list_is_refused))

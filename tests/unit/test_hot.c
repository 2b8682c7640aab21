// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/throttle/hot.h"

#include "base/clock.h"
#include "unit.h"

#define LOOK_NS (40 * NS_PER_MS)

static const struct price price = { .counting_ns = 100, .measuring_ns = 400 };

static __u32 after_looks(__u32 every, double runs_a_second, int looks)
{
	__u64 calm_ns = 0;

	while (looks--)
		every = hot_every(every, &price, runs_a_second / NS_PER_S, LOOK_NS, &calm_ns);
	return every;
}

TEST(n_rises_at_once_past_a_twentieth_of_a_cpu)
{
	assert_int_equal(after_looks(1, 99e3, 100), 1);
	assert_int_equal(after_looks(1, 101e3, 1), 8);
	assert_int_equal(after_looks(8, 5e6, 1), 256);
}

TEST(n_falls_only_after_a_lasting_and_clear_drop)
{
	assert_int_equal(after_looks(8, 90e3, 100), 8);
	assert_int_equal(after_looks(256, 0, 4), 256);
	assert_int_equal(after_looks(256, 1e3, 5), 1);
	assert_int_equal(after_looks(256, 300e3, 5), 32);
}

RUN_TESTS(cmocka_unit_test(n_rises_at_once_past_a_twentieth_of_a_cpu),
	  cmocka_unit_test(n_falls_only_after_a_lasting_and_clear_drop))

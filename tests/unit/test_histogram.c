// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/histogram.h"

#include "base/vec.h"
#include "random.h"
#include "unit.h"

TEST(buckets_tile_the_numbers)
{
	for (__u32 bucket = 0; bucket < HIST_BUCKETS; bucket++) {
		assert_int_equal(hist_bucket(hist_lower(bucket)), bucket);
		assert_int_equal(hist_bucket(hist_upper(bucket)), bucket);
	}
	assert_int_equal(hist_upper(63), 63);
	assert_int_equal(hist_bucket(~0ULL), HIST_BUCKETS - 1);
}

static int compare(const void *a, const void *b)
{
	return COMPARE(*(const __u64 *)a, *(const __u64 *)b);
}

TEST(percentiles_are_within_two_percent_of_the_sorted_values)
{
	__u64 seed = 2;

	for (size_t count = 1; count < 400; count++) {
		AUTO(tally_clear) struct tally tally = {};
		__u64 values[400];

		for (size_t i = 0; i < count; i++) {
			values[i] = random_bits(&seed, 39);
			tally_add_bucket(&tally, hist_bucket(values[i]), 1);
		}
		qsort(values, count, sizeof(*values), compare);
		tally.min = values[0];
		tally.max = values[count - 1];
		for (unsigned int percent = 1; percent <= 100; percent += 7) {
			__u64 truth = values[(count * percent + 99) / 100 - 1];

			assert_in_range(hist_percentile(&tally, 10 * percent), truth - truth / 50,
					truth + truth / 50);
		}
	}
}

RUN_TESTS(cmocka_unit_test(buckets_tile_the_numbers),
	  cmocka_unit_test(percentiles_are_within_two_percent_of_the_sorted_values))

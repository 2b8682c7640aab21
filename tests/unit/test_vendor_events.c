// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/vendor_events.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>

#include "base/log.h"
#include "unit.h"

/* The codes are from the vendors' manuals. libpfm4 has the tables of one architecture. */
#ifdef __x86_64__
#define PMU "icl"
#define EVENT "mem_load_retired.l3_miss"
#define CODE 0x20d1
#else
#define PMU "arm_ac57"
#define EVENT "l1d_cache_refill"
#define CODE 0x03
#endif

static int encode(const char *name, struct metric *metric)
{
	setenv("LIBPFM_FORCE_PMU", PMU, 1);
	*metric = (struct metric){};
	return vendor_event_encode(name, 0, metric);
}

TEST(a_name_gives_the_vendors_code)
{
	struct metric metric;

	assert_int_equal(encode(EVENT, &metric), 0);
	assert_null(metric.unusable);
	assert_int_equal(metric.config[0], CODE);
}

TEST(other_words_are_told_from_misspelt_events)
{
	struct metric metric;

	assert_int_equal(encode(EVENT ".nothing", &metric), -EUSAGE);
	assert_int_equal(encode(EVENT ".u", &metric), -EUSAGE);
	assert_int_equal(encode(EVENT ".o", &metric), -ENOENT);
	assert_int_equal(encode("vfs_read", &metric), -ENOENT);
}

RUN_TESTS(cmocka_unit_test(a_name_gives_the_vendors_code),
	  cmocka_unit_test(other_words_are_told_from_misspelt_events))

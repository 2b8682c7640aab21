// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "perf/metric.h"

#include <errno.h>

#include "perf/counters.h"
#include "perf/pmu.h"
#include "unit.h"

/* A sysfs tree with AMD's split event field, and a PMU that a package shares. */
#define PMUS "tests/unit/data/pmus"

static struct metric parsed(const char *word)
{
	struct metric metric;

	assert_int_equal(metric_parse(word, &metric), 0);
	return metric;
}

TEST(every_spelling_gives_one_name)
{
	static const char *const pairs[][2] = {
		{ "Branch-Misses", "branch_misses" },
		{ "cpu-cycles", "cycles" },
		{ "CYCLES:ku", "cycles:uk" },
		{ "cs", "context_switches" },
		{ "L1-dcache-load-misses", "l1_dcache_load_misses" },
		{ "R01C2", "r01c2" },
		{ "nosuchpmu/event/u", "nosuchpmu/event/:u" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		struct metric metric = parsed(pairs[i][0]);

		assert_string_equal(metric.name, pairs[i][1]);
	}
}

TEST(other_words_are_not_metrics)
{
	static const char *const words[] = { "",	"r",	   "read",
					     "raw",	"libc:u",  "cycles:malloc",
					     "./app:k", "dir/app", "a/b/c",
					     "/a/",	"../x/" };
	struct metric metric;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		assert_int_equal(metric_parse(words[i], &metric), -ENOENT);
	assert_int_equal(metric_parse("time:u", &metric), -EUSAGE);
}

TEST(events_have_perfs_encodings)
{
	assert_int_equal(parsed("llc_misses").config[0], 0x10002);
	assert_int_equal(parsed("dtlb_misses").config[0], 0x10003);
	assert_int_equal(parsed("itlb_misses").config[0], 0x10004);
	assert_int_equal(parsed("r01c2").config[0], 0x1c2);
	assert_int_equal(parsed("r01c2").type, PERF_TYPE_RAW);
}

TEST(only_hardware_events_get_a_default_mode)
{
	struct metric cycles = parsed("cycles");
	struct metric both = parsed("cycles:uk");
	struct metric switches = parsed("context_switches");

	assert_true(counter_attr(&cycles, MODE_KERNEL).exclude_user);
	assert_true(counter_attr(&cycles, MODE_USER).exclude_kernel);
	assert_false(counter_attr(&both, MODE_USER).exclude_kernel);
	assert_false(counter_attr(&switches, MODE_USER).exclude_kernel);
}

static int parse_pmu(const char *name, struct metric *metric)
{
	*metric = (struct metric){};
	snprintf(metric->name, sizeof(metric->name), "%s", name);
	return pmu_parse(PMUS, metric);
}

TEST(pmu_fields_land_in_their_bits)
{
	struct metric metric;

	assert_int_equal(parse_pmu("cpu/event=0x1c4,umask=2/", &metric), 0);
	assert_int_equal(metric.config[0], 0x1000002c4);
	assert_int_equal(metric.type, 4);
	assert_true(metric.on_core_pmu);
	assert_int_equal(parse_pmu("cpu/mem-loads,umask=3,config1=9/", &metric), 0);
	assert_int_equal(metric.config[0], 0x3cd);
	assert_int_equal(metric.config[1], 9);
	assert_null(metric.unusable);
	assert_int_equal(parse_pmu("cpu/umask=0x100/", &metric), -EUSAGE);
	assert_int_equal(parse_pmu("cpu/umask=x/", &metric), -EUSAGE);
}

TEST(what_this_machine_lacks_is_unusable)
{
	static const char *const names[] = { "gpu/busy/", "cpu/nothing/", "power/config=2/" };
	struct metric metric;

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		assert_int_equal(parse_pmu(names[i], &metric), 0);
		assert_non_null(metric.unusable);
	}
}

TEST(steadiness_goes_by_the_event_and_the_cpu)
{
	static const char intel[] = "Intel(R) Xeon(R) Platinum 8375C CPU @ 2.90GHz";
	static const char amd[] = "AMD EPYC 7R13 Processor";
	static const struct {
		const char *name;
		bool on_intel, on_amd;
	} cases[] = {
		{ "instructions", true, true },
		{ "branch_instructions:k", true, true },
		{ "l1d_loads", true, false },
		{ "l1_dcache_loads", true, false },
		{ "l1_dcache_loads:u", true, false },
		{ "l1_dcache_load_misses", false, false },
		{ "l1_icache_loads", false, false }, /* it has the number of `instructions` */
		{ "cycles", false, false }, /* and this that of `l1d_loads` */
		{ "time", false, false },
		{ "cpu/event=0xc0/", false, false },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		assert_int_equal(metric_is_steady(cases[i].name, intel), cases[i].on_intel);
		assert_int_equal(metric_is_steady(cases[i].name, amd), cases[i].on_amd);
	}
}

RUN_TESTS(cmocka_unit_test(steadiness_goes_by_the_event_and_the_cpu),
	  cmocka_unit_test(every_spelling_gives_one_name),
	  cmocka_unit_test(other_words_are_not_metrics),
	  cmocka_unit_test(events_have_perfs_encodings),
	  cmocka_unit_test(only_hardware_events_get_a_default_mode),
	  cmocka_unit_test(pmu_fields_land_in_their_bits),
	  cmocka_unit_test(what_this_machine_lacks_is_unusable))

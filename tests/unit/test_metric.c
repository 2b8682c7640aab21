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
		{ "cycles:pp", "cycles" },
		{ "instructions:uppp", "instructions:u" },
		{ "cycles:Pk", "cycles:k" },
		{ "nosuchpmu/event/u", "nosuchpmu/event/:u" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		struct metric metric = parsed(pairs[i][0]);

		assert_string_equal(metric.name, pairs[i][1]);
	}
}

TEST(other_words_are_not_metrics)
{
	static const char *const words[] = {
		"",	   "r",	      "read",  "raw",	     "libc:u", "cycles:malloc",
		"./app:k", "dir/app", "a/b/c", "/a/",	     "../x/",  "time:up",
		"cycles:", "arith.o", "r0x",   "out/bpf/web"
	};
	struct metric metric;

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		assert_int_equal(metric_parse(words[i], &metric), -ENOENT);
	assert_int_equal(metric_parse("time:u", &metric), -EUSAGE);
	assert_int_equal(metric_parse("cycles:G", &metric), -EUSAGE);
}

TEST(a_list_has_each_of_its_metrics)
{
	struct metric_set list = {};

	assert_int_equal(metric_parse_list("cycles,none/a=1,b=2/k,time", &list), 0);
	assert_int_equal(metric_parse_list("{cs,branches}:u", &list), 0);
	assert_int_equal(list.count, 5);
	assert_string_equal(list.items[1].name, "none/a=1,b=2/:k");
	assert_string_equal(list.items[2].name, "time");
	assert_string_equal(list.items[3].name, "context_switches:u");
	assert_string_equal(list.items[4].name, "branches:u");
	assert_int_equal(metric_parse_list("cycles,cylces", &(struct metric_set){}), -EUSAGE);
	assert_int_equal(metric_parse_list("app:f<a,b>", &(struct metric_set){}), -ENOENT);
}

TEST(events_have_perfs_encodings)
{
	assert_int_equal(parsed("llc_misses").config[0], 0x10002);
	assert_int_equal(parsed("dtlb_misses").config[0], 0x10003);
	assert_int_equal(parsed("itlb_misses").config[0], 0x10004);
	assert_int_equal(parsed("r01c2").config[0], 0x1c2);
	assert_int_equal(parsed("r0x1c2").config[0], 0x1c2);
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

static int parse_in(const char *root, const char *name, struct metric *metric)
{
	*metric = (struct metric){};
	snprintf(metric->name, sizeof(metric->name), "%s", name);
	return pmu_parse(root, metric);
}

static int parse_pmu(const char *name, struct metric *metric)
{
	return parse_in(PMUS, name, metric);
}

static void assert_event(const char *root, const char *name, __u32 type, __u64 config)
{
	struct metric metric;

	assert_int_equal(parse_in(root, name, &metric), 0);
	assert_null(metric.unusable);
	assert_true(metric.on_core_pmu);
	assert_int_equal(metric.type, type);
	assert_int_equal(metric.config[0], config);
}

TEST(a_pmu_takes_generic_names_codes_and_labels)
{
	assert_event(PMUS "_hybrid", "cpu_core/cycles/", PERF_TYPE_HARDWARE, 4ULL << 32);
	assert_event(PMUS "_hybrid", "cpu_atom/llc-load-misses/", PERF_TYPE_HW_CACHE,
		     10ULL << 32 | 0x10002);
	assert_event(PMUS "_hybrid", "cpu_atom/r0x1c2/", 10, 0x1c2);
	assert_event(PMUS "_arm", "armv8_pmuv3_0/instructions/", PERF_TYPE_HARDWARE, 1);
	assert_event(PMUS, "cpu/event=0xc4,umask=0x1,name=near_calls/", 4, 0x1c4);
}

TEST(a_bare_name_is_an_event_of_the_cores)
{
	assert_event(PMUS "_arm", "inst_retired", 8, 0x08);
	assert_event(PMUS "_hybrid", "cpu-cycles", 4, 0x3c);
	assert_event(PMUS, "mem-loads", 4, 0x1cd);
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
	static const char *const others[] = { "AMD EPYC 7R13 Processor", "Neoverse-N1",
					      "implementer 0x61 part 0x023", "" };
	static const struct {
		const char *name;
		bool on_intel, on_others;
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
		for (size_t cpu = 0; cpu < ARRAY_SIZE(others); cpu++)
			assert_int_equal(metric_is_steady(cases[i].name, others[cpu]),
					 cases[i].on_others);
	}
}

RUN_TESTS(cmocka_unit_test(steadiness_goes_by_the_event_and_the_cpu),
	  cmocka_unit_test(every_spelling_gives_one_name),
	  cmocka_unit_test(other_words_are_not_metrics),
	  cmocka_unit_test(a_list_has_each_of_its_metrics),
	  cmocka_unit_test(a_pmu_takes_generic_names_codes_and_labels),
	  cmocka_unit_test(a_bare_name_is_an_event_of_the_cores),
	  cmocka_unit_test(events_have_perfs_encodings),
	  cmocka_unit_test(only_hardware_events_get_a_default_mode),
	  cmocka_unit_test(pmu_fields_land_in_their_bits),
	  cmocka_unit_test(what_this_machine_lacks_is_unusable))

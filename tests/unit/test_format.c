// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/format.h"

#include <math.h>

#include "format/csv.h"
#include "format/json.h"
#include "format/short_names.h"
#include "format/table.h"
#include "scene.h"
#include "unit.h"

TEST(one_target_is_a_block_with_bpftools_columns_first)
{
	SCENE scene = { .view.hist = true };
	struct series *series = scene_add(&scene, "filter");
	AUTO_FREE char *text = NULL;

	scene_run(series, 9000, 10);
	scene_run(series, 1000, 30);
	series->readings.items[1].error = xstrdup("no such event");
	text = scene_print(&scene, FORMAT_TEXT, true);
	assert_string_equal(text, "filter  id 7  xdp  10.0 s  fentry\n"
				  "\n"
				  "     total                per run  p50  p99  max\n"
				  "    10,000  run_cnt\n"
				  "         -  cycles              -    -    -    -\n"
				  "   120,000  instructions     12.0   10   30   30\n"
				  "\n"
				  "filter: instructions per run\n"
				  "  from  to   runs\n"
				  "    10  10  9,000  ########################################\n"
				  "   ...\n"
				  "    30  30  1,000  ####\n"
				  "\n"
				  "probe cost removed from each run: 500 instructions\n"
				  "note: cycles not measured: no such event\n");
}

TEST(many_targets_are_one_table)
{
	SCENE scene = {};
	AUTO_FREE char *text = NULL;

	scene_run(scene_add(&scene, "cheap\033[H"), 4, 5);
	scene_run(scene_add(&scene, "dear"), 1000, 20);
	scene.snapshot.series.items[1].lost[LOSS_NO_EXIT] = 3;
	scene_add(&scene, "idle");
	text = scene_print(&scene, FORMAT_TEXT, false);
	assert_string_equal(
		text,
		"2 targets  10.0 s  fentry\n"
		"\n"
		"runs  total  share  metric        per run  p50  p99  max  target\n"
		"1000  40000  99.9%  cycles           40.0   40   40   40  dear  id 8  xdp\n"
		"      20000  99.9%  instructions     20.0   20   20   20\n"
		"   4     40   0.1%  cycles           10.0   10   10   10  cheap\\x1b[H  id 7  xdp\n"
		"         20   0.1%  instructions      5.0    5    5    5\n"
		"\n"
		"probe cost removed from each run: 500 cycles, 500 instructions\n"
		"note: dear: 3 runs lost (no_exit)\n"
		"1 target did not run; 'zeros' lists it\n");
}

TEST(a_time_has_three_digits)
{
	static const struct {
		double ns;
		const char *text;
	} times[] = {
		{ 0, "0.0 ns" },	   { 13.74, "13.7 ns" },
		{ 99.96, "100 ns" },	   { 999.4, "999 ns" },
		{ 999.6, "1.00 us" },	   { 9996, "10.0 us" },
		{ 116741988.5, "117 ms" }, { 4.2e12, "4200 s" },
		{ -1500, "-1.50 us" },	   { NAN, "-" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(times); i++)
		assert_string_equal(digits_time(times[i].ns, 1).text, times[i].text);
}

TEST(a_name_loses_its_types_unless_two_would_be_alike)
{
	static const char *const pairs[][2] = {
		{ "plain.part.0" },
		{ "main.(*Server).Get" },
		{ "[blocked]" },
		{ "%postgresql:query__start" },
		{ "over(int)" },
		{ "over(char const*)" },
		{ "main.Sum[go.shape.int]", "main.Sum" },
		{ "db::Table<int>::get(db::Key const&, void (*)(int)) const", "db::Table::get" },
		{ "unsigned long ns::twice<long>(long) [clone .cold]", "ns::twice [clone .cold]" },
		{ "(anonymous namespace)::hash(int)", "(anonymous namespace)::hash" },
		{ "Less::operator()(int, int) const", "Less::operator()" },
		{ "operator new(unsigned long)", "operator new" },
		{ "A::f() const::{lambda()#1}::operator()() const",
		  "A::f() const::{lambda()#1}::operator()" },
		{ "generic::total::h0123456789abcdef", "generic::total" },
		{ "<alloc::vec::Vec<T> as core::ops::Drop>::drop",
		  "<alloc::vec::Vec as core::ops::Drop>::drop" },
	};
	AUTO(short_names_clear) struct short_names names = {};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(pairs); i++)
		short_names_add(&names, pairs[i / 2][0]);
	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++)
		assert_string_equal(short_names_get(&names, pairs[i][0]),
				    pairs[i][1] ?: pairs[i][0]);
}

TEST(p999_is_the_slowest_thousandth_and_the_last_column)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a");
	AUTO_FREE char *text = NULL;
	const struct cost *cost;

	scene_run(series, 9980, 5);
	scene_run(series, 15, 20);
	scene_run(series, 5, 30);
	text = scene_print(&scene, FORMAT_CSV, false);
	assert_has(text, ",per_run.p999\n");
	cost = &scene_report(&scene, NULL)->rows.items[1].per_run;
	assert_true(cost->p99 == 5 && cost->p999 == 20 && cost->max == 30);
}

static const char *json_at(struct json_object *rows, const char *pointer)
{
	struct json_object *value;

	assert_int_equal(json_pointer_get(rows, pointer, &value), 0);
	return jv_serialize(value, false);
}

TEST(json_keeps_big_numbers_and_odd_names)
{
	SCENE scene = {};
	struct series *series = scene_add(&scene, "a\"\n\xff");
	AUTO_JSON struct json_object *rows = NULL;
	AUTO_FREE char *text = NULL;

	series->run_cnt = ~0ULL;
	text = scene_print(&scene, FORMAT_JSON, false);
	rows = json_tokener_parse(text);
	assert_string_equal(json_at(rows, "/0/run_cnt"), "18446744073709551615");
	assert_string_equal(json_at(rows, "/0/value"), "null");
	assert_string_equal(json_at(rows, "/1/target/name"), "\"a\\\"\\n\xef\xbf\xbd\"");
	assert_string_equal(json_at(rows, "/1/timestamp"), "\"1970-01-02T00:00:00.005Z\"");
	assert_null(jv_real(NAN));
}

TEST(csv_text_is_never_a_formula)
{
	static const char *const pairs[][2] = {
		{ "plain", "plain" },
		{ "f(a, b)", "\"f(a, b)\"" },
		{ "say \"x\"", "\"say \"\"x\"\"\"" },
		{ "=1+1", "\"'=1+1\"" },
		{ " @x", "\"' @x\"" },
		{ "-2", "\"'-2\"" },
		{ "+", "\"'+\"" },
		{ "\t=1\r\n", "\\x09=1\\x0d\\x0a" },
		{ "a;=1", "\"a;=1\"" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(pairs); i++) {
		char text[64] = "";
		FILE *out = fmemopen(text, sizeof(text), "w");

		csv_put_text(out, pairs[i][0]);
		fclose(out);
		assert_string_equal(text, pairs[i][1]);
	}
}

TEST(an_object_is_one_csv_field)
{
	AUTO_JSON struct json_object *object = json_tokener_parse("{\"a\":1,\"b\":2}");
	char text[64] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	csv_put_value(out, object);
	fclose(out);
	assert_string_equal(text, "\"{\"\"a\"\":1,\"\"b\"\":2}\"");
}

TEST(csv_has_a_column_for_every_loss)
{
	SCENE scene = {};
	AUTO_FREE char *text = scene_print(&scene, FORMAT_CSV, false);

	for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
		AUTO_FREE char *column = xasprintf(",lost.%s,", loss_name(loss));

		assert_non_null(strstr(text, column));
	}
}

RUN_TESTS(cmocka_unit_test(one_target_is_a_block_with_bpftools_columns_first),
	  cmocka_unit_test(many_targets_are_one_table), cmocka_unit_test(a_time_has_three_digits),
	  cmocka_unit_test(a_name_loses_its_types_unless_two_would_be_alike),
	  cmocka_unit_test(p999_is_the_slowest_thousandth_and_the_last_column),
	  cmocka_unit_test(json_keeps_big_numbers_and_odd_names),
	  cmocka_unit_test(csv_text_is_never_a_formula),
	  cmocka_unit_test(an_object_is_one_csv_field),
	  cmocka_unit_test(csv_has_a_column_for_every_loss))

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/args.h"

#include "base/clock.h"
#include "unit.h"

struct line {
	char text[256];
	char *argv[40];
	struct args args;
};

static void line_clear(struct line *line)
{
	args_clear(&line->args);
}

#define LINE AUTO(line_clear) struct line

static int try_parse(struct line *line, const char *text)
{
	int argc = 0;

	log_set_level(LOG_SILENT);
	line_clear(line);
	*line = (struct line){};
	snprintf(line->text, sizeof(line->text), "bpfprof %s", text);
	for (char *rest = line->text; rest && *rest;)
		line->argv[argc++] = strsep(&rest, " ");
	return args_parse(argc, line->argv, &line->args);
}

static const struct args *parse(struct line *line, const char *text)
{
	if (try_parse(line, text))
		fail_msg("%s: %s", text, log_last_error());
	return &line->args;
}

static void check_metrics(const struct args *args, const char *expected)
{
	char names[512] = "";

	for (size_t i = 0; i < args->metrics.count; i++)
		snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%s", i ? " " : "",
			 args->metrics.items[i].name);
	assert_string_equal(names, expected);
}

TEST(bpftools_lines_are_read_as_bpftool_reads_them)
{
	LINE line = {};
	const struct args *args = parse(&line, "-j p prof i 0x10 dur 010 cyc i l ll it dt");

	assert_int_equal(args->command, CMD_PROG_PROFILE);
	assert_int_equal(args->format, FORMAT_JSON);
	assert_int_equal(args->progs.items[0].id, 16);
	assert_int_equal(args->duration_ns, 8 * NS_PER_S);
	check_metrics(args, "cycles instructions l1d_loads llc_misses itlb_misses dtlb_misses");

	parse(&line, "prog pr t 57CD311F2E27366B c d");
	assert_string_equal(args->progs.items[0].tag, "57cd311f2e27366b");
	assert_int_equal(args->duration_ns, 0);
	check_metrics(args, "cycles dtlb_misses");

	parse(&line, "prog profile p /sys/fs/bpf/x cycles -p");
	assert_int_equal(args->progs.items[0].kind, SELECT_PINNED);
	assert_true(args->pretty);
}

TEST(keywords_come_in_any_order)
{
	LINE line = {};
	const struct args *args =
		parse(&line, "prog --strict profile time sort time.p99 name a* every 64 "
			     "-o f hist type xdp duration 1.5 interval 500ms func id -- ls -j");

	assert_int_equal(args->progs.count, 2);
	assert_int_equal(args->every, 64);
	assert_int_equal(args->duration_ns, 1500 * NS_PER_MS);
	assert_int_equal(args->interval_ns, 500 * NS_PER_MS);
	assert_int_equal(args->view.sort, SORT_P99);
	assert_string_equal(args->subprogs.items[0], "id");
	assert_string_equal(args->output, "f");
	assert_string_equal(args->argv[1], "-j");
	assert_int_equal(args->format, FORMAT_TEXT);
	assert_true(args->strict && args->view.hist && !args->metrics.defaulted);
}

TEST(a_function_splits_at_its_first_colon)
{
	LINE line = {};
	const struct args *args =
		parse(&line, "uprobe trace :ns::Parser::* cycles:u cycles:x ./a:k above time 50us");

	assert_int_equal(args->funcs.count, 3);
	assert_null(args->funcs.items[0].binary);
	assert_string_equal(args->funcs.items[0].glob, "ns::Parser::*");
	assert_string_equal(args->funcs.items[1].binary, "cycles");
	assert_string_equal(args->funcs.items[2].glob, "k");
	assert_int_equal(args->above_value, 50000);
	check_metrics(args, "cycles:u time");
}

TEST(help_is_asked_for_in_three_ways)
{
	static const char *const lines[] = { "help prog profile", "prog profile help",
					     "prog profile id 1 -h" };
	LINE line = {};

	for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
		assert_int_equal(parse(&line, lines[i])->command, CMD_HELP);
		assert_int_equal(line.args.help_for, CMD_PROG_PROFILE);
	}
	assert_int_equal(parse(&line, "prog profile name help")->command, CMD_PROG_PROFILE);
}

TEST(each_mistake_is_named)
{
	static const char *const cases[][2] = {
		{ "", "no command" },
		{ "prog", "list, profile" },
		{ "prog profil id 1", "did you mean 'profile'" },
		{ "prog p id 1 cycles", "unknown command 'p'" },
		{ "prog profile id 1 cyc hist", "did you mean 'cycles'" },
		{ "prog profile cycles", "needs a program" },
		{ "prog profile id", "'id' needs a value" },
		{ "prog profile id 4294967296", "bad id" },
		{ "prog profile tag 12", "16 hexadecimal" },
		{ "prog profile all duration -1", "bad duration '-1'" },
		{ "prog profile all duration 0", "bad duration" },
		{ "prog profile all duration 1e3", "bad duration" },
		{ "prog profile all duration 99999999999999", "bad duration" },
		{ "prog profile all interval 1ms", "10ms or more" },
		{ "prog profile all duration 1 duration 2", "twice" },
		{ "prog profile all every 0", "from 1 to" },
		{ "prog profile all budget 2", "as in 2%" },
		{ "prog profile all budget 0%", "from 0.1% to 100%" },
		{ "serve budget 101%", "from 0.1% to 100%" },
		{ "prog profile all budget 2% within a:b", "leave one out" },
		{ "prog trace all budget 2%", "does not take" },
		{ "prog profile all method stat", "did you mean 'stats'" },
		{ "prog profile all time sort cycles", "add it to the metrics" },
		{ "prog profile all exit fast", "does not take 'exit'" },
		{ "prog profile all pid 1", "user functions" },
		{ "prog profile all --", "nothing follows" },
		{ "prog profile all --duration 1", "did you mean 'duration'" },
		{ "prog profile all --format perfetto", "cannot print perfetto" },
		{ "prog profile all -j --format csv", "only one" },
		{ "prog profile all r1 r2 r3 r4 r5 r6 r7 r8 r9", "at most 8" },
		{ "prog annotate all cycles time", "at most 1" },
		{ "uprobe profile malloc", "BINARY:FUNCTION" },
		{ "uprobe profile libc:", "names no function" },
		{ "diff a", "OLD NEW" },
		{ "diff a b threshold 0.05", "percentage" },
		{ "feature -- ls", "runs no command" },
	};
	LINE line = {};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		if (try_parse(&line, cases[i][0]) != -EUSAGE ||
		    !strstr(log_last_error(), cases[i][1]))
			fail_msg("'%s' gave: %s", cases[i][0], log_last_error());
	}
}

TEST(json_is_known_after_an_error)
{
	LINE line = {};

	assert_int_equal(try_parse(&line, "--nonsense feature -j"), -EUSAGE);
	assert_int_equal(line.args.format, FORMAT_JSON);
}

RUN_TESTS(cmocka_unit_test(bpftools_lines_are_read_as_bpftool_reads_them),
	  cmocka_unit_test(keywords_come_in_any_order),
	  cmocka_unit_test(a_function_splits_at_its_first_colon),
	  cmocka_unit_test(help_is_asked_for_in_three_ways),
	  cmocka_unit_test(each_mistake_is_named), cmocka_unit_test(json_is_known_after_an_error))

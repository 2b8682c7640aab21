// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cli/grammar.h"

#include "base/text.h"

const char *const format_names[] = {
#define FORMAT(id, name, commands) [id] = #name,
#include "cli/format_table.h"
	NULL,
};

static const char *const method_names[] = {
	[METHOD_AUTO] = "auto",
#define METHOD(id, word, ...) [id] = (word),
#include "cli/method_table.h"
	NULL,
};

#define CMDS_OF_PROGRAMS (BIT(CMD_PROG_PROFILE) | BIT(CMD_SERVE))
#define CMDS_OF_FUNCS \
	(BIT(CMD_UPROBE_LIST) | BIT(CMD_UPROBE_PROFILE) | BIT(CMD_UPROBE_TRACE) | BIT(CMD_SERVE))

static const char *const exit_names[] = {
	[EXIT_MODE_SAFE] = "safe", [EXIT_MODE_FAST] = "fast", NULL
};

#define KEYS_BY_OF_COMPARISONS \
	(BIT(KEY_BY + BY_RET) | BIT(KEY_BY + BY_CALLEE) | BIT(KEY_BY + BY_MAP))

static const char *const like_names[] = {
	[KEY_ID] = "id",     [KEY_TAG] = "tag", [KEY_NAME] = "name",   [KEY_PINNED] = "pinned",
	[KEY_TYPE] = "type", [KEY_DEV] = "dev", [KEY_OWNER] = "owner", NULL,
};

static const char *const group_names[] = { "owner", NULL };

const char *const stat_names[] = {
	[STAT_MEAN] = "mean", [STAT_P50] = "p50", [STAT_P99] = "p99", [STAT_P999] = "p999", NULL
};

const char *const arg_type_names[] = {
	[ARG_S64] = "s64",
	[ARG_S32] = "s32",
	[ARG_U32] = "u32",
	[ARG_U64] = "u64",
	[ARG_PTR] = "ptr",
	[ARG_STR] = "str",
	NULL,
};

const char *const shell_names[] = { "bash", "zsh", "fish", NULL };

const struct keyword keywords[KEY_COUNT] = {
	[KEY_ID] = { "id", "ID", "the program with this id", VALUE_PROG_ID, true, NULL },
	[KEY_TAG] = { "tag", "TAG", "programs with this tag", VALUE_PROG_TAG, true, NULL },
	[KEY_NAME] = { "name", "GLOB", "programs whose name matches", VALUE_PROG_NAME, true, NULL },
	[KEY_PINNED] = { "pinned", "PATH", "the program pinned here", VALUE_FILE, true, NULL },
	[KEY_TYPE] = { "type", "TYPE", "programs of this type, such as xdp", VALUE_PROG_TYPE, true,
		       NULL },
	[KEY_DEV] = { "dev", "IFACE", "XDP and tc programs on this interface", VALUE_INTERFACE,
		      true, NULL },
	[KEY_OWNER] = { "owner", "{PID|GLOB}", "programs that this process holds, now or later",
			.repeats = true },
	[KEY_ALL] = { "all", .summary = "every loaded program", .repeats = true },
	[KEY_LISTEN] = { "listen", "ADDR:PORT", .summary = "where to serve (127.0.0.1:9789)" },
	[KEY_FUNC] = { "func", "GLOB", "the subprograms, or kernel functions, that match",
		       .repeats = true },
	[KEY_EXCEPT] = { "except", "GLOB", "leave out the functions that match", .repeats = true },
	[KEY_SPAN] = { "span", "POINT POINT", "the code between two USDT probes or source lines",
		       VALUE_FILE, true, NULL },
	[KEY_WITHIN] = { "within", "FUNC", "only runs on a thread inside this user function",
			 .source = VALUE_FILE },
	[KEY_PID] = { "pid", "PID", .summary = "only this process and its descendants, or 'all'" },
	[KEY_METHOD] = { "method", "METHOD", "how to measure", .choices = method_names },
	[KEY_EXIT] = { "exit", "MODE", "how to see a call end", .choices = exit_names },
	[KEY_ABOVE] = { "above", "METRIC VALUE",
			"only runs that cost more, as in 'above time 50us', or came later: 'above gap 1ms'",
			.source = VALUE_METRIC },
	[KEY_ARG] = { "arg", "ARG", "add an argument to each record", .repeats = true },
	[KEY_STACK] = { "stack", .summary = "add the callers to each record" },
	[KEY_INSIDE] = { "inside", .summary = "add where each call ran and where it waited" },
	[KEY_EVERY] = { "every", "N", .summary = "count all runs, and measure one in N" },
	[KEY_BUDGET] = { "budget", "P%",
			 .summary =
				 "cost at most this much CPU time, and estimate what does not fit" },
	[KEY_GROUP] = { "group", "owner", "add up the programs of each process",
			.choices = group_names },
	[KEY_DATA_IN] = { "data_in", "FILE", "a raw packet, or a pcap or pcapng capture",
			  .source = VALUE_FILE },
	[KEY_CTX_IN] = { "ctx_in", "FILE", "the program's context", .source = VALUE_FILE },
	[KEY_WITH] = { "with", "FILE",
		       "a further object, with tail callees; maps are shared by name", VALUE_FILE,
		       true, NULL },
	[KEY_LIKE] = { "like", "PROG",
		       "copy the maps, variables and tail calls of a loaded program",
		       .choices = like_names },
	[KEY_SETUP] = { "setup", "CMD", "fills the maps, which are pinned in $BPFPROF_MAPS",
			.source = VALUE_FILE },
	[KEY_SET] = { "set", "NAME=VALUE", "give a global variable, or a member of one, its value",
		      .repeats = true },
	[KEY_MAP] = { "map", "NAME=ENTRIES", "give a map its size", .repeats = true },
	[KEY_PROG_TYPE] = { "type", "TYPE",
			    "the type of a program whose section names none, or a filter's socket",
			    .source = VALUE_OBJECT_TYPE },
	[KEY_CTX] = { "ctx", "FIELD=VALUE", "give a field of the program's context its value",
		      VALUE_CTX_FIELD, true, NULL },
	[KEY_OBJECT] = { "object", "FILE", "a program's object file, for its inlined functions",
			 VALUE_FILE, true, NULL },
	[KEY_WARM] = { "warm", .summary = "measure on maps that earlier passes have filled" },
	[KEY_STAT] = { "stat", "STAT", "what to compare", .choices = stat_names },
	[KEY_SAME_VERDICTS] = { "same_verdicts",
				.summary = "exit with 3 if the two return different values" },
	[KEY_THRESHOLD] = { "threshold", "P%",
			    .summary = "exit with 3 on a clear slowdown past this" },
	[KEY_DURATION] = { "duration", "TIME",
			   .summary = "end after this long: 10 (seconds), 0.5, 500ms, 2m" },
	[KEY_INTERVAL] = { "interval", "TIME", .summary = "report this often" },
	[KEY_HIST] = { "hist", .summary = "show the distribution" },
#define DIMENSION(id, word, help, ...) \
	[KEY_BY + (id)] = { word, (id) == BY_ARG ? "ARG" : NULL, .summary = help },
#include "dimension_table.h"
	[KEY_ZEROS] = { "zeros", .summary = "also show targets that never ran" },
	[KEY_RAW] = { "raw", .summary = "leave the probes' own cost in" },
	[KEY_SORT] = { "sort", "KEY",
		       "by runs, name, METRIC, or METRIC.{mean,self,self_total,p99,p999,max}",
		       .source = VALUE_METRIC },
	[KEY_LIMIT] = { "limit", "N", .summary = "show the first N targets, entries or lines" },
	[KEY_BY_FUNC] = { "by_func",
			  .summary = "split the counts and the time by function, inlined or not" },
	[KEY_BY_LINE] = { "by_line", .summary = "split the counts and the time by source line" },
};

const struct option_spec options[OPTION_COUNT] = {
	[OPTION_JSON] = { "--json", 'j', NULL, "print JSON" },
	[OPTION_PRETTY] = { "--pretty", 'p', NULL, "print indented JSON" },
	[OPTION_FORMAT] = { "--format", 0, "FORMAT", "print in this format" },
	[OPTION_OUTPUT] = { "--output", 'o', "FILE", "write the result to a file" },
	[OPTION_STRICT] = { "--strict", 0, NULL, "fail rather than measure less than was asked" },
	[OPTION_DEBUG] = { "--debug", 'd', NULL, "explain each step, with libbpf's messages" },
	[OPTION_VERSION] = { "--version", 'V', NULL, "print the version" },
	[OPTION_HELP] = { "--help", 'h', NULL, "print help" },
};

const struct command_spec commands[CMD_COUNT] = {
	[CMD_PROG_LIST] = {
		"prog", "list", "list BPF programs, and how each can be measured",
		.keywords = KEYS_PROG,
	},
	[CMD_PROG_PROFILE] = {
		"prog", "profile", "what one run of a BPF program costs",
		.keywords = KEYS_PROG | BIT(KEY_FUNC) | BIT(KEY_WITHIN) | BIT(KEY_PID) | BIT(KEY_METHOD) |
			    BIT(KEY_EVERY) | BIT(KEY_BUDGET) | BIT(KEY_GROUP) | KEYS_RUN | KEYS_VIEW,
		.needs_prog = true,
		.max_metrics = METRIC_MAX,
		.takes_command = true,
	},
	[CMD_PROG_TRACE] = {
		"prog", "trace", "a record for each run of a BPF program",
		.keywords = KEYS_PROG | BIT(KEY_FUNC) | BIT(KEY_ABOVE) | BIT(KEY_EVERY) | KEYS_RUN,
		.needs_prog = true,
		.max_metrics = METRIC_MAX,
		.takes_command = true,
	},
	[CMD_PROG_ANNOTATE] = {
		"prog", "annotate", "the source lines where a BPF program's cost goes",
		.keywords = KEYS_PROG | BIT(KEY_OBJECT) | KEYS_RUN | BIT(KEY_LIMIT),
		.needs_prog = true,
		.max_metrics = 1,
		.takes_command = true,
	},
	[CMD_PROG_BENCH] = {
		"prog", "bench", "measure a BPF object file, or compare two",
		.keywords = BIT(KEY_DATA_IN) | BIT(KEY_CTX_IN) | BIT(KEY_WITH) | BIT(KEY_LIKE) |
			    BIT(KEY_SETUP) | BIT(KEY_SET) |
			    BIT(KEY_MAP) | BIT(KEY_PROG_TYPE) | BIT(KEY_CTX) | BIT(KEY_WARM) |
			    BIT(KEY_THRESHOLD) | BIT(KEY_SAME_VERDICTS) | BIT(KEY_DURATION) |
			    KEYS_BY_OF_COMPARISONS | BIT(KEY_BY_FUNC) | BIT(KEY_BY_LINE),
		.max_metrics = METRIC_MAX,
		.operands = "FILE[:GLOB] [FILE[:GLOB]]",
		.min_words = 1,
		.max_words = 2,
	},
	[CMD_UPROBE_LIST] = {
		"uprobe", "list", "list user functions, and how each would be probed",
		.keywords = BIT(KEY_EXCEPT) | BIT(KEY_SPAN) | BIT(KEY_PID) | BIT(KEY_METHOD),
		.funcs = MUST_HAVE,
	},
	[CMD_UPROBE_PROFILE] = {
		"uprobe", "profile", "what one call of a user function costs",
		.keywords = BIT(KEY_EXCEPT) | BIT(KEY_SPAN) | BIT(KEY_PID) | BIT(KEY_EXIT) |
			    BIT(KEY_METHOD) | BIT(KEY_EVERY) | BIT(KEY_BUDGET) | KEYS_RUN | KEYS_CALL_VIEW,
		.funcs = MUST_HAVE,
		.max_metrics = METRIC_MAX,
		.takes_command = true,
	},
	[CMD_UPROBE_TRACE] = {
		"uprobe", "trace", "a record for each call of a user function",
		.keywords = BIT(KEY_EXCEPT) | BIT(KEY_SPAN) | BIT(KEY_PID) | BIT(KEY_EXIT) |
			    BIT(KEY_METHOD) | BIT(KEY_ABOVE) | BIT(KEY_ARG) | BIT(KEY_STACK) | BIT(KEY_INSIDE) | KEYS_RUN,
		.funcs = MUST_HAVE,
		.max_metrics = METRIC_MAX,
		.takes_command = true,
	},
	[CMD_KERNEL_LIST] = {
		"kernel", "list", "list kernel functions, and which can be probed",
		.keywords = BIT(KEY_FUNC) | BIT(KEY_EXCEPT),
	},
	[CMD_KERNEL_PROFILE] = {
		"kernel", "profile", "what one call of a kernel function costs",
		.keywords = BIT(KEY_FUNC) | BIT(KEY_EXCEPT) | BIT(KEY_WITHIN) | BIT(KEY_PID) |
			    BIT(KEY_EVERY) | BIT(KEY_BUDGET) | KEYS_RUN | KEYS_CALL_VIEW,
		.max_metrics = METRIC_MAX,
		.takes_command = true,
	},
	[CMD_KERNEL_TRACE] = {
		"kernel", "trace", "a record for each call of a kernel function",
		.keywords = BIT(KEY_FUNC) | BIT(KEY_EXCEPT) | BIT(KEY_WITHIN) | BIT(KEY_PID) |
			    BIT(KEY_ABOVE) | BIT(KEY_ARG) | BIT(KEY_STACK) | BIT(KEY_INSIDE) | BIT(KEY_EVERY) | KEYS_RUN,
		.max_metrics = METRIC_MAX,
		.takes_command = true,
	},
	[CMD_DIFF] = {
		"diff", NULL, "compare two saved results",
		.keywords = BIT(KEY_STAT) | BIT(KEY_THRESHOLD) | KEYS_BY_OF_COMPARISONS,
		.operands = "OLD NEW",
		.min_words = 2,
		.max_words = 2,
	},
	[CMD_TOP] = {
		"top", NULL, "watch every BPF program live",
		.keywords = KEYS_PROG | BIT(KEY_EVERY) | BIT(KEY_GROUP) | KEYS_RUN,
	},
	[CMD_SERVE] = {
		"serve", NULL, "export to Prometheus",
		.keywords = KEYS_PROG | BIT(KEY_LISTEN) | BIT(KEY_PID) | BIT(KEY_METHOD) | BIT(KEY_EVERY) |
			    BIT(KEY_BUDGET) | BIT(KEY_GROUP) | BIT(KEY_BY + BY_CALLEE) | BIT(KEY_BY + BY_MAP),
		.funcs = MAY_HAVE,
		.max_metrics = METRIC_MAX,
	},
	[CMD_FEATURE] = { "feature", NULL, .summary = "what this kernel and these privileges allow" },
	[CMD_SELFTEST] = { "selftest", NULL, .summary = "check each method on code of known cost" },
	[CMD_METRIC_LIST] = { "metric", "list", .summary = "what this machine can count" },
	[CMD_COMPLETION] = {
		"completion", NULL, "print a shell's completion script",
		.takes_command = true,
		.operands = "{bash|zsh|fish}",
		.min_words = 1,
		.max_words = 1,
	},
	[CMD_VERSION] = { "version", NULL, .summary = "print the version" },
	[CMD_HELP] = { "help", NULL, .summary = "print help, or a command's" },
};

int grammar_find_keyword(const char *word, __u64 among)
{
	for (int i = 0; i < KEY_COUNT; i++) {
		if (among & BIT(i) && !strcmp(keywords[i].word, word))
			return i;
	}
	return -1;
}

int grammar_find_choice(const char *const *choices, const char *word)
{
	for (int i = 0; choices[i]; i++) {
		if (!strcmp(choices[i], word))
			return i;
	}
	return -1;
}

int grammar_find_command(const char *object, const char *verb)
{
	for (int i = 0; i < CMD_COUNT; i++) {
		if (!strcmp(commands[i].object, object) &&
		    (!commands[i].verb || (verb && !strcmp(commands[i].verb, verb))))
			return i;
	}
	return -1;
}

size_t keyword_value_count(const struct keyword *keyword)
{
	if (!keyword->values)
		return 0;
	return strchr(keyword->values, ' ') || keyword == &keywords[KEY_LIKE] ? 2 : 1;
}

char *grammar_join(const char *const *choices, unsigned int mask, const char *separator)
{
	char *text = NULL;

	for (unsigned int i = 0; choices[i]; i++) {
		if (mask & BIT(i))
			text_append(&text, separator, choices[i]);
	}
	return text ?: xstrdup("");
}

#define CMDS_ALL (BIT(CMD_COUNT) - 1)
#define CMDS_PROFILE (BIT(CMD_PROG_PROFILE) | BIT(CMD_UPROBE_PROFILE) | BIT(CMD_KERNEL_PROFILE))
#define CMDS_WITH_STACKS (BIT(CMD_UPROBE_TRACE) | BIT(CMD_KERNEL_TRACE))
#define CMDS_WITH_TREE \
	(CMDS_PROFILE | BIT(CMD_PROG_ANNOTATE) | BIT(CMD_PROG_BENCH) | CMDS_WITH_STACKS)
#define CMDS_TRACE (BIT(CMD_PROG_TRACE) | CMDS_WITH_STACKS)
#define CMDS_WITH_ROWS \
	(CMDS_ALL & ~(CMDS_TRACE | BIT(CMD_SERVE) | BIT(CMD_COMPLETION) | BIT(CMD_VERSION)))

unsigned int command_formats(const struct command_spec *command)
{
	static const __u64 offered_by[] = {
#define FORMAT(id, name, commands) [id] = (commands) | BIT(CMD_HELP),
#include "cli/format_table.h"
	};
	unsigned int formats = 0;

	for (size_t id = 0; id < ARRAY_SIZE(offered_by); id++)
		formats |= offered_by[id] & BIT(command - commands) ? BIT(id) : 0;
	return formats;
}

unsigned int command_choices(const struct command_spec *command, const struct keyword *keyword)
{
	static const __u64 offered_by[] = {
		[METHOD_AUTO] = CMDS_ALL,
#define METHOD(id, word, ops, commands) [id] = (commands),
#include "cli/method_table.h"
	};
	unsigned int choices = 0;

	if (keyword != &keywords[KEY_METHOD])
		return ~0U;
	for (size_t id = 0; id < ARRAY_SIZE(offered_by); id++)
		choices |= offered_by[id] & BIT(command - commands) ? BIT(id) : 0;
	return choices;
}

char *command_name(const struct command_spec *command)
{
	return xasprintf("%s%s%s", command->object, command->verb ? " " : "", command->verb ?: "");
}

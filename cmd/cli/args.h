/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The command line, parsed. Strings point into argv unless a comment says otherwise. */
#pragma once

#include <sys/types.h>

#include "arg_abi.h"
#include "base/dimensions.h"
#include "base/vec.h"
#include "perf/metric.h"

#define EVERY_MAX 1000000

enum command_id {
	CMD_PROG_LIST,
	CMD_PROG_PROFILE,
	CMD_PROG_TRACE,
	CMD_PROG_ANNOTATE,
	CMD_PROG_BENCH,
	CMD_UPROBE_LIST,
	CMD_UPROBE_PROFILE,
	CMD_UPROBE_TRACE,
	CMD_KERNEL_LIST,
	CMD_KERNEL_PROFILE,
	CMD_KERNEL_TRACE,
	CMD_DIFF,
	CMD_TOP,
	CMD_SERVE,
	CMD_FEATURE,
	CMD_SELFTEST,
	CMD_METRIC_LIST,
	CMD_COMPLETION,
	CMD_VERSION,
	CMD_HELP,
	CMD_COUNT,
};

enum format_id {
#define FORMAT(id, ...) id,
#include "cli/format_table.h"
};

enum method_id {
	METHOD_AUTO,
#define METHOD(id, ...) id,
#include "cli/method_table.h"
	METHOD_END,
};

enum exit_mode {
	EXIT_MODE_SAFE,
	EXIT_MODE_FAST,
};

enum selector_kind {
	SELECT_ID,
	SELECT_TAG,
	SELECT_NAME,
	SELECT_PINNED,
	SELECT_TYPE,
	SELECT_DEV,
	SELECT_OWNER,
	SELECT_ALL,
	SELECT_KINDS,
};

/* PROG. Those of one kind add up, and different kinds narrow. */
struct prog_selector {
	enum selector_kind kind;
	const char *text; /* the value as typed; NULL for `all` */
	__u32 id; /* of a program; for `owner` a pid, or 0 with a pattern */
	char tag[17]; /* lower-case hexadecimal */
};

/* FUNC. */
struct func_selector {
	const char *text;
	char *binary; /* owned; NULL when left out */
	const char *glob;
};

/* `span POINT POINT`. Each `glob` is "%PROVIDER:NAME" or "FILE:LINE". */
struct span_selector {
	struct func_selector points[2];
};

/* ARG. */
struct arg_spec {
	__u32 number; /* from 1; 0 for a name */
	enum arg_type type;
	bool has_type; /* it was given. A name otherwise gets one from arg_specs_settle(). */
	const char *text; /* as typed */
	int length; /* of that, without the type */
};

struct arg_specs {
	struct arg_spec items[ARG_SLOTS];
	bool settled; /* for programs, of which more may come: the types are fixed */
	size_t count;
};

enum sort_field {
	SORT_DEFAULT, /* the total of the first metric that was measured */
	SORT_TOTAL,
	SORT_MEAN,
	SORT_SELF,
	SORT_SELF_TOTAL,
	SORT_P99,
	SORT_P999,
	SORT_MAX,
	SORT_RUNS,
	SORT_NAME,
};

/* What `diff` compares. */
enum stat_id {
	STAT_MEAN,
	STAT_P50,
	STAT_P99,
	STAT_P999,
};

/* The breakdowns by where in the code a cost lies. */
enum place_kind {
	PLACE_FUNC,
	PLACE_LINE,
	PLACE_KINDS,
};

/* VIEW. */
struct view {
	bool hist;
	bool by[DIMENSION_COUNT]; /* the breakdowns that were asked for */
	bool places[PLACE_KINDS]; /* likewise */
	bool group_owner;
	bool zeros;
	bool raw;
	enum sort_field sort;
	char sort_metric[METRIC_NAME_SIZE];
	__u32 limit; /* targets; 0 for all */
};

struct with_file {
	const char *path;
	size_t after; /* how many of the files to measure come before it */
};

struct args {
	enum command_id command;
	enum command_id help_for; /* CMD_HELP for the overview */
	enum format_id format;
	bool pretty;
	bool strict;
	bool debug;
	const char *output;

	VEC(struct prog_selector) progs; /* for `prog bench`, that of `like` */
	VEC(const char *) subprogs; /* func GLOB, which for `kernel` names its functions */
	VEC(struct func_selector) funcs;
	VEC(struct span_selector) spans;
	struct arg_specs call_args; /* those of `arg`, or the one of `by_arg` */
	bool stack;
	bool inside;
	VEC(const char *) excepts; /* except GLOB */
	struct func_selector within; /* `text` is NULL without `within` */
	pid_t pid; /* 0 if not given */
	bool pid_all;

	enum method_id method; /* for programs */
	enum method_id func_method; /* for user functions */
	enum exit_mode exit_mode;
	__u32 every; /* 0 if not given */
	double budget; /* a fraction; 0 if not given */
	__u64 duration_ns; /* 0: until something else ends the run */
	__u64 interval_ns;
	struct view view;
	struct metric_set metrics; /* with the defaults, where the user named none */
	char above_metric[METRIC_NAME_SIZE]; /* "" without `above`; else it is in `metrics` */
	bool above_gap; /* in place of a metric */
	__u64 above_value;
	char **argv; /* COMMAND, or NULL */
	char *line; /* owned: the words before COMMAND, whose own may hold a password */

	VEC(const char *) words; /* the files of `bench` and `diff`; what follows `completion` */
	VEC(struct with_file) with;
	const char *data_in;
	const char *ctx_in;
	const char *setup;
	VEC(const char *) settings; /* NAME=VALUE */
	VEC(const char *) map_sizes; /* NAME=ENTRIES */
	VEC(const char *) ctx_fields; /* FIELD=VALUE */
	const char *prog_type;
	VEC(const char *) objects;
	enum stat_id stat;
	bool same_verdicts;
	bool warm;
	bool has_threshold;
	double threshold; /* a fraction */
	const char *listen;
};

static inline bool args_name_kernel(const struct args *args)
{
	return args->command >= CMD_KERNEL_LIST && args->command <= CMD_KERNEL_TRACE;
}

/* Logs and returns -EUSAGE for a wrong line; the options in `args` are set even then. */
int args_parse(int argc, char **argv, struct args *args);
void args_clear(struct args *args);

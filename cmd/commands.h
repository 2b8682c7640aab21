/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The subcommands. Each returns an exit status, or a negative errno after logging why. */
#pragma once

#include "cli/args.h"
#include "host/output.h"

enum exit_status {
	STATUS_OK = 0,
	STATUS_FAILED = 1,
	STATUS_USAGE = 2,
	STATUS_THRESHOLD = 3,
	STATUS_COMMAND = 4,
};

/* Main opens `output`, and flushes it unless the command returns an error. */
typedef int command_fn(const struct args *args, struct output *output);

command_fn cmd_prog_list;
command_fn cmd_prog_annotate;
command_fn cmd_prog_bench;
command_fn cmd_uprobe_list;
command_fn cmd_kernel_list;
command_fn cmd_profile;
command_fn cmd_trace;
command_fn cmd_diff;
command_fn cmd_top;
command_fn cmd_serve;
command_fn cmd_feature;
command_fn cmd_selftest;
command_fn cmd_metric_list;
command_fn cmd_completion;
command_fn cmd_version;
command_fn cmd_help;

/* What the commands that list things print. */
extern const struct row_kind prog_list_rows;
extern const struct row_kind uprobe_list_rows;
extern const struct row_kind kernel_list_rows;
extern const struct row_kind metric_list_rows;
extern const struct row_kind feature_rows;
extern const struct row_kind selftest_rows;

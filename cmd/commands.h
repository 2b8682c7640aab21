/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The subcommands. Each returns an exit status, or a negative errno after logging why. */
#pragma once

#include "args/args.h"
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

/* Weak, since a build may leave a command out. */
#define OPTIONAL __attribute__((weak))

command_fn cmd_prog_list OPTIONAL;
command_fn cmd_prog_profile OPTIONAL;
command_fn cmd_prog_trace OPTIONAL;
command_fn cmd_prog_annotate OPTIONAL;
command_fn cmd_prog_bench OPTIONAL;
command_fn cmd_uprobe_list OPTIONAL;
command_fn cmd_uprobe_profile OPTIONAL;
command_fn cmd_uprobe_trace OPTIONAL;
command_fn cmd_diff OPTIONAL;
command_fn cmd_top OPTIONAL;
command_fn cmd_serve OPTIONAL;
command_fn cmd_feature OPTIONAL;
command_fn cmd_metric_list OPTIONAL;
command_fn cmd_completion OPTIONAL;
command_fn cmd_version OPTIONAL;
command_fn cmd_help OPTIONAL;

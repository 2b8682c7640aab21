/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `diff` and `prog bench` of two files share. */
#pragma once

#include "commands.h"
#include "diff/comparison.h"

/* Prints the comparisons and applies `threshold`. Returns as a command does. */
int compare_finish(const struct args *args, struct comparisons *comparisons, struct output *output);

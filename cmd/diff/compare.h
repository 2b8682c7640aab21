/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What `diff` and `prog bench` of two files share. */
#pragma once

#include "commands.h"
#include "diff/comparison.h"

/* Applies `threshold` and `same_verdicts`, and adds the notes that depend on them. */
int compare_judge(const struct args *args, struct comparisons *comparisons);
/* Says why the gate has failed, if it has, and returns the status. */
int compare_status(const struct comparisons *comparisons);
/* Both, with the rows printed between. Returns as a command does. */
int compare_finish(const struct args *args, struct comparisons *comparisons, struct output *output);

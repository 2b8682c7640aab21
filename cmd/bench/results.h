/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What a measured suite has found, in the forms that are printed. They all point into it. */
#pragma once

#include "bench/suite.h"
#include "diff/comparison.h"

/* For one file. */
struct report *suite_report(const struct suite *suite, const struct view *view);
/* For two. */
void suite_compare(const struct suite *suite, const struct view *view,
		   struct comparisons *comparisons);
/* Adds the stacks of all programs. With two files, those of the first are the old values. */
void suite_add_stacks(const struct suite *suite, const struct metric *metric,
		      struct call_node *root);

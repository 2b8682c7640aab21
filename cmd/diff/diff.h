/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Matches the targets of two saved results, and compares their costs. */
#pragma once

#include "diff/comparison.h"
#include "diff/saved.h"

/* Reorders the rows of both, which must outlive `out`. Fails where the two cannot be compared. */
int diff_saved(struct saved *old, struct saved *new, enum stat_id stat, struct comparisons *out);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which line of a new source each line of an old one has become, although the numbers have moved.
 */
#pragma once

#include "target/source_line.h"

struct paired_source {
	const struct source_line *old;
	size_t count;
	const struct source_line **partners; /* by old line; NULL for one that has gone */
};

struct line_pairs {
	VEC(struct paired_source) sources;
};

/* Both lists are in the order of function, file and number, and must outlive the result. */
void line_pairs_add(struct line_pairs *pairs, const struct source_line *old, size_t old_count,
		    const struct source_line *new, size_t new_count);
/* The partner of an old line, or else that line. */
const struct source_line *line_pairs_follow(const struct line_pairs *pairs,
					    const struct source_line *old);
void line_pairs_clear(struct line_pairs *pairs);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Two costs side by side, and the verdict on their difference. */
#pragma once

#include "target/target.h"

enum verdict {
	VERDICT_UNCLEAR,
	VERDICT_FASTER,
	VERDICT_SLOWER,
	VERDICT_ADDED,
	VERDICT_REMOVED,
};

/* One metric of one target. It borrows both. A figure that is not known is NAN. */
struct comparison {
	const struct target *target;
	const char *metric;
	bool in_ns;
	double old;
	double new;
	double change; /* a fraction of `old`; INFINITY up from 0 */
	double ci95[2];
	enum verdict verdict;
	struct notes notes;
};

struct comparisons {
	VEC(struct comparison) rows;
	struct notes warnings; /* for every row */
};

/* Adds a row with no figures. It moves at the next call. */
struct comparison *comparisons_add(struct comparisons *comparisons, const struct target *target,
				   const char *metric, bool in_ns);
void comparisons_clear(struct comparisons *comparisons);

/* Judges `old` and `new`, given half the width of their difference's 95% interval. */
void comparison_judge(struct comparison *row, double half_width);
/* Whether it is clearly slower, and by more than the fraction `threshold`. */
bool comparison_fails(const struct comparison *row, double threshold);
/* Whether both sides have a figure. */
bool comparison_is_whole(const struct comparison *row);
const char *verdict_name(enum verdict verdict);

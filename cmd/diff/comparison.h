/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Two costs side by side, and the verdict on their difference. */
#pragma once

#include "cli/args.h"
#include "target/source_line.h"

enum verdict {
	VERDICT_UNCLEAR,
	VERDICT_FASTER,
	VERDICT_SLOWER,
	VERDICT_ADDED,
	VERDICT_REMOVED,
};

enum code_kind {
	CODE_CALLEES,
	CODE_MAPS,
	CODE_KINDS,
};

static inline enum dimension dimension_of_code(enum code_kind kind)
{
	return kind == CODE_CALLEES ? BY_CALLEE : BY_MAP;
}

/* The entries of a breakdown. */
struct comparison_parts {
	struct comparison *items;
	size_t count;
	size_t room;
	bool shown;
	bool has_counts;
	bool of_own_runs; /* the costs are for a run of each stage, and not of the entry */
};

/*
 * One metric of one target, or a part of that. It borrows both. A figure that is not known is NAN.
 */
struct comparison {
	const struct target *target;
	const char *metric;
	bool in_ns;
	double old;
	double new;
	double change; /* a fraction of `old`; INFINITY up from 0 */
	double ci95[2];
	double half_width; /* of the difference's interval; 0 where the figures are exact */
	enum verdict verdict;
	struct notes notes;

	const char *stat; /* NULL for the mean */
	double old_runs; /* in saved results */
	double new_runs;
	struct comparison_parts by_ret;
	struct comparison_parts places[PLACE_KINDS]; /* only those that have changed */
	struct comparison_parts code[CODE_KINDS]; /* likewise */

	/* The key of a part. */
	__s64 ret;
	const struct source_line *line;
	const char *name;
	const char *type;
	/* Of a stage or a map, for one run of the entry: runs or calls, and the size of the change.
	 */
	double old_count;
	double new_count;
	double weight;
};

struct comparisons {
	VEC(struct comparison) rows;
	struct notes warnings; /* for every row */
	VEC(char *) failures; /* why the gate fails */
};

/* Adds a row with no figures. It moves at the next call. */
struct comparison *comparisons_add(struct comparisons *comparisons, const struct target *target,
				   const char *metric, bool in_ns);
/* The same for a part of `row`. */
struct comparison *comparison_add_part(const struct comparison *row,
				       struct comparison_parts *parts);
/* Finds or adds the part for a return value. */
struct comparison *comparison_of_ret(struct comparison *row, __s64 ret);
void comparisons_clear(struct comparisons *comparisons);

/* Judges `old` and `new`, given half the width of their difference's 95% interval. */
void comparison_judge(struct comparison *row, double half_width);
/* Judges those parts, each by its own `half_width`, and puts them in order. */
void comparison_judge_returns(struct comparison *row);
/* Whether it is clearly slower, and by more than the fraction `threshold`. */
bool comparison_fails(const struct comparison *row, double threshold);
/* Whether both sides have a figure. */
bool comparison_is_whole(const struct comparison *row);
const char *verdict_name(enum verdict verdict);

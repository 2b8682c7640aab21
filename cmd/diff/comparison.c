// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/comparison.h"

#include <math.h>

/* A change of exactly the threshold must not pass it through rounding. */
#define ROUNDING 1e-9

struct comparison *comparisons_add(struct comparisons *comparisons, const struct target *target,
				   const char *metric, bool in_ns)
{
	struct comparison *row = vec_push(&comparisons->rows);

	*row = (struct comparison){
		.target = target,
		.metric = metric,
		.in_ns = in_ns,
		.old = NAN,
		.new = NAN,
		.change = NAN,
		.ci95 = { NAN, NAN },
	};
	return row;
}

void comparisons_clear(struct comparisons *comparisons)
{
	vec_for(row, &comparisons->rows)
		notes_clear(&row->notes);
	vec_free(&comparisons->rows);
	notes_clear(&comparisons->warnings);
}

void comparison_judge(struct comparison *row, double half_width)
{
	double difference = row->new - row->old;

	if (fabs(difference) > half_width + ROUNDING * row->old)
		row->verdict = difference > 0 ? VERDICT_SLOWER : VERDICT_FASTER;
	if (row->old <= 0) {
		row->change = difference > 0 ? INFINITY : 0;
		return;
	}
	row->change = difference / row->old;
	if (isnan(half_width))
		return;
	row->ci95[0] = fmax((difference - half_width) / row->old, -1);
	row->ci95[1] = (difference + half_width) / row->old;
}

bool comparison_fails(const struct comparison *row, double threshold)
{
	return row->verdict == VERDICT_SLOWER && row->change > threshold + ROUNDING;
}

bool comparison_is_whole(const struct comparison *row)
{
	return !isnan(row->old) && !isnan(row->new);
}

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[] = {
		[VERDICT_UNCLEAR] = "unclear", [VERDICT_FASTER] = "faster",
		[VERDICT_SLOWER] = "slower",   [VERDICT_ADDED] = "added",
		[VERDICT_REMOVED] = "removed",
	};

	return names[verdict];
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/comparison.h"

#include <math.h>

/* A change of exactly the threshold must not pass it through rounding. */
#define ROUNDING 1e-11

static struct comparison blank(const struct target *target, const char *metric, bool in_ns)
{
	return (struct comparison){
		.target = target,
		.metric = metric,
		.in_ns = in_ns,
		.old = NAN,
		.new = NAN,
		.change = NAN,
		.ci95 = { NAN, NAN },
		.old_runs = NAN,
		.new_runs = NAN,
	};
}

struct comparison *comparisons_add(struct comparisons *comparisons, const struct target *target,
				   const char *metric, bool in_ns)
{
	struct comparison *row = vec_push(&comparisons->rows);

	*row = blank(target, metric, in_ns);
	return row;
}

struct comparison *comparison_add_part(const struct comparison *row, struct comparison_parts *parts)
{
	struct comparison *part = vec_push(parts);

	*part = blank(row->target, row->metric, row->in_ns);
	return part;
}

struct comparison *comparison_of_ret(struct comparison *row, __s64 ret)
{
	struct comparison *added;

	vec_for(part, &row->by_ret) {
		if (part->ret == ret)
			return part;
	}
	added = comparison_add_part(row, &row->by_ret);
	added->ret = ret;
	return added;
}

void comparisons_clear(struct comparisons *comparisons)
{
	vec_for(row, &comparisons->rows) {
		notes_clear(&row->notes);
		vec_free(&row->by_ret);
		for (size_t i = 0; i < PLACE_KINDS; i++)
			vec_free(&row->places[i]);
		for (size_t i = 0; i < CODE_KINDS; i++)
			vec_free(&row->code[i]);
	}
	vec_free(&comparisons->rows);
	notes_clear(&comparisons->warnings);
	vec_for(failure, &comparisons->failures)
		free(*failure);
	vec_free(&comparisons->failures);
}

void comparison_judge(struct comparison *row, double half_width)
{
	double difference = row->new - row->old;

	row->half_width = half_width;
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

static int compare_returns(const void *a, const void *b)
{
	return COMPARE(((const struct comparison *)a)->ret, ((const struct comparison *)b)->ret);
}

void comparison_judge_returns(struct comparison *row)
{
	vec_sort(&row->by_ret, compare_returns);
	vec_for(part, &row->by_ret) {
		if (comparison_is_whole(part))
			comparison_judge(part, part->half_width);
		else if (!isnan(part->old) || !isnan(part->new))
			part->verdict = isnan(part->old) ? VERDICT_ADDED : VERDICT_REMOVED;
	}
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

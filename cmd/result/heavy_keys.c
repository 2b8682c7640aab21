// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/heavy_keys.h"

#include <math.h>

struct weight {
	size_t slice;
	double amounts[1 + METRIC_SLOTS]; /* its runs, and then each metric */
	double share;
};

static int compare_weights(const void *left, const void *right)
{
	const struct weight *a = left;
	const struct weight *b = right;

	return COMPARE(b->share, a->share) ?: COMPARE(a->slice, b->slice);
}

static void weigh(struct weight *weight, const struct slice *before, const struct slice *now,
		  double *totals)
{
	weight->amounts[0] = (double)growth(before->run_cnt, now->run_cnt);
	for (size_t i = 0; i < METRIC_SLOTS; i++)
		weight->amounts[1 + i] =
			(double)growth(before->tallies[i].sum, now->tallies[i].sum);
	for (size_t i = 0; i < 1 + METRIC_SLOTS; i++)
		totals[i] += weight->amounts[i];
}

bool *heavy_keys(const struct series *before, const struct series *now, enum dimension by,
		 size_t limit)
{
	static const struct slice none;
	const struct slices *slices = &now->by[by];
	bool *is_heavy = xcalloc(slices->count, sizeof(*is_heavy));
	double totals[1 + METRIC_SLOTS] = {};
	VEC(struct weight) weights = {};

	for (size_t i = 0; i < slices->count; i++) {
		const struct slice *slice = &slices->items[i];

		is_heavy[i] = slices->count <= limit ||
			      (slice->key <= SLICE_UNKNOWN && !dimensions[by].return_values);
		if (is_heavy[i])
			continue;
		vec_push(&weights)->slice = i;
		weigh(&weights.items[weights.count - 1],
		      slices_find(&before->by[by], slice->key) ?: &none, slice, totals);
	}
	vec_for(weight, &weights) {
		/* The cost of a single run may be that of an interruption, and not of its key. */
		size_t amounts = weight->amounts[0] == 1 ? 1 : 1 + METRIC_SLOTS;

		for (size_t i = 0; i < amounts; i++)
			weight->share =
				fmax(weight->share, weight->amounts[i] / fmax(totals[i], 1));
	}
	vec_sort(&weights, compare_weights);
	for (size_t i = 0; i < weights.count && i < limit; i++)
		is_heavy[weights.items[i].slice] = true;
	vec_free(&weights);
	return is_heavy;
}

void note_late_entries(struct series *series, enum dimension by, unsigned int winners)
{
	notes_add(
		&series->notes, NOTE_PARTIAL_BREAKDOWN,
		"%s ran out of room, so %u of its keys lack the first runs, by which they proved frequent",
		dimensions[by].keyword, winners);
}

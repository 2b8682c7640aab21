// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/code_costs.h"

#include <math.h>

#include "result/estimate.h"

static const struct code_cost *find(const struct code_costs *costs, const char *name, size_t *at)
{
	*at = vec_lower_bound(item, costs, strcmp(item->name, name) < 0);
	return *at < costs->count && !strcmp(costs->items[*at].name, name) ? &costs->items[*at]
									   : NULL;
}

struct code_cost *code_costs_get(struct code_costs *costs, const char *name, const char *type)
{
	size_t at;

	if (!find(costs, name, &at)) {
		vec_push(costs);
		memmove(costs->items + at + 1, costs->items + at,
			(costs->count - 1 - at) * sizeof(*costs->items));
		costs->items[at] = (struct code_cost){ .name = name, .type = type };
	}
	return &costs->items[at];
}

/* An entry without a sample may have just missed one. */
double sampling_half_width(double old, double old_sample_cost, double new, double new_sample_cost)
{
	return Z_95 * sqrt((old + old_sample_cost) * old_sample_cost +
			   (new + new_sample_cost) * new_sample_cost);
}

static size_t count_unknown(const struct code_costs *costs)
{
	size_t unknown = 0;

	vec_for(entry, costs)
		unknown += !!isnan(entry->count);
	return unknown;
}

/* Stages are compared in one way for all. Of maps, only one that samples alone found may lack it.
 */
static bool has_counts(const struct code_costs *costs, enum code_kind kind)
{
	return !count_unknown(costs) || (kind == CODE_MAPS && count_unknown(costs) < costs->count);
}

/* No sample falls in a lookup that the verifier has inlined, so it has calls and no cost. */
static bool is_unsampled(const struct code_costs *costs, const struct code_cost *map)
{
	return costs->sample_cost && !map->cost && map->count > 0;
}

/* No smaller change than the whole's noise is clear. A stage is compared by one of its own runs. */
static void compare_entry(struct comparison *row, enum code_kind kind,
			  const struct code_costs *const sides[static 2],
			  const struct code_cost *named)
{
	struct comparison_parts *parts = &row->code[kind];
	const struct code_cost absent = { .count = parts->has_counts ? 0 : NAN };
	const struct code_cost *old = find(sides[0], named->name, &(size_t){ 0 }) ?: &absent;
	const struct code_cost *new = find(sides[1], named->name, &(size_t){ 0 }) ?: &absent;
	double old_runs = parts->of_own_runs && old->count ? old->count : 1;
	double new_runs = parts->of_own_runs && new->count ? new->count : 1;
	struct comparison *part = comparison_add_part(row, parts);
	bool counts_differ = sides[0]->has_exact_counts && sides[1]->has_exact_counts &&
			     islessgreater(old->count, new->count);

	part->name = named->name;
	part->type = named->type;
	part->old_count = old->count;
	part->new_count = new->count;
	part->weight = fabs(new->cost - old->cost);
	part->old = old->cost / old_runs;
	part->new = new->cost / new_runs;
	comparison_judge(part,
			 row->half_width +
				 sampling_half_width(part->old, sides[0]->sample_cost / old_runs,
						     part->new, sides[1]->sample_cost / new_runs));
	if (part->verdict == VERDICT_UNCLEAR && !counts_differ)
		parts->count--;
	else if (old == &absent || new == &absent)
		part->verdict = old == &absent ? VERDICT_ADDED : VERDICT_REMOVED;
	if (kind != CODE_MAPS || (!is_unsampled(sides[0], old) && !is_unsampled(sides[1], new)))
		return;
	part->old = is_unsampled(sides[0], old) ? NAN : part->old;
	part->new = is_unsampled(sides[1], new) ? NAN : part->new;
	part->change = part->ci95[0] = part->ci95[1] = NAN;
	if (old != &absent && new != &absent)
		part->verdict = VERDICT_UNCLEAR;
}

static int compare_weights(const void *a, const void *b)
{
	const struct comparison *left = a;
	const struct comparison *right = b;

	return COMPARE(right->weight, left->weight) ?: strcmp(left->name, right->name);
}

void code_costs_compare(struct comparison *row, enum code_kind kind,
			const struct code_costs *const sides[static 2])
{
	struct comparison_parts *parts = &row->code[kind];

	parts->shown = sides[0]->known && sides[1]->known;
	if (!parts->shown)
		return;
	parts->has_counts = has_counts(sides[0], kind) && has_counts(sides[1], kind);
	parts->of_own_runs = kind == CODE_CALLEES && parts->has_counts;
	vec_for(entry, sides[1])
		compare_entry(row, kind, sides, entry);
	vec_for(entry, sides[0]) {
		if (!find(sides[1], entry->name, &(size_t){ 0 }))
			compare_entry(row, kind, sides, entry);
	}
	vec_sort(parts, compare_weights);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/places.h"

static void collect(const struct call_node *node, struct place_costs *costs)
{
	if (node->site.line)
		*vec_push(costs) = (struct place_cost){ node->site.line, node->total };
	vec_for(child, &node->children)
		collect(child, costs);
}

static int compare_funcs(const void *a, const void *b)
{
	return strcmp(((const struct place_cost *)a)->line->function,
		      ((const struct place_cost *)b)->line->function);
}

static int compare_lines(const void *a, const void *b)
{
	const struct source_line *left = ((const struct place_cost *)a)->line;
	const struct source_line *right = ((const struct place_cost *)b)->line;

	return compare_funcs(a, b)		      ?:
		       COMPARE(left->number, right->number) ?:
		       strcmp(left->text ?: "", right->text ?: "") ?: strcmp(left->file ?: "", right->file ?: "");
}

static __u64 difference_of(const struct place_cost *cost)
{
	return cost->sum.value > cost->sum.old ? cost->sum.value - cost->sum.old
					       : cost->sum.old - cost->sum.value;
}

static int compare_ranks(const void *a, const void *b)
{
	return COMPARE(difference_of(b), difference_of(a)) ?: compare_lines(a, b);
}

void places_sum_up(const struct call_node *root, enum place_kind kind, struct place_costs *costs)
{
	int (*compare)(const void *, const void *) =
		kind == PLACE_FUNC ? compare_funcs : compare_lines;
	size_t kept = 0;

	collect(root, costs);
	vec_sort(costs, compare);
	vec_for(cost, costs) {
		if (kept && !compare(&costs->items[kept - 1], cost))
			sample_sum_add(&costs->items[kept - 1].sum, cost->sum);
		else
			costs->items[kept++] = *cost;
	}
	costs->count = kept;
	vec_sort(costs, compare_ranks);
}

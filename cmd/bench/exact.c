// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "bench/exact.h"

#include <math.h>

#include "result/estimate.h"

static int compare_costs(const void *a, const void *b)
{
	return COMPARE(((const struct counted_run *)a)->costs[0],
		       ((const struct counted_run *)b)->costs[0]);
}

static int compare_returns(const void *a, const void *b)
{
	return COMPARE(((const struct counted_run *)a)->ret, ((const struct counted_run *)b)->ret)
		       ?: compare_costs(a, b);
}

/* By nearest rank. */
static __u64 percentile(const struct counted_run *sorted, size_t count, unsigned int permille)
{
	return sorted[(count * permille + 999) / 1000 - 1].costs[0];
}

/* The difference of two passes varies twice as much as one does. */
static struct exact_cost cost_of(const struct counted_run *sorted, size_t count)
{
	struct exact_cost cost = { .runs = count };
	double squares = 0;

	for (size_t i = 0; i < count; i++) {
		cost.total += sorted[i].costs[0];
		squares += pow((double)sorted[i].costs[0] - (double)sorted[i].costs[1], 2);
	}
	cost.half_width = Z_95 * sqrt(squares / 2) / (double)count;
	cost.per_run = (struct cost){
		.has_mean = true,
		.has_range = true,
		.mean = (double)cost.total / (double)count,
		.min = sorted[0].costs[0],
		.p50 = percentile(sorted, count, 500),
		.p90 = percentile(sorted, count, 900),
		.p99 = percentile(sorted, count, 990),
		.p999 = percentile(sorted, count, 999),
		.max = sorted[count - 1].costs[0],
	};
	return cost;
}

void exact_of_runs(struct counted_run *runs, size_t count, size_t max_shares,
		   struct exact_reading *reading)
{
	qsort(runs, count, sizeof(*runs), compare_costs);
	reading->cost = cost_of(runs, count);
	qsort(runs, count, sizeof(*runs), compare_returns);
	for (size_t first = 0, end = 0; first < count; first = end) {
		while (end < count && runs[end].ret == runs[first].ret)
			end++;
		*vec_push(&reading->shares) =
			(struct exact_share){ runs[first].ret, cost_of(runs + first, end - first) };
	}
	if (reading->shares.count > max_shares)
		vec_free(&reading->shares);
}

void exact_of_load(__u64 value, struct exact_reading *reading)
{
	reading->cost = cost_of(&(struct counted_run){ .costs = { value, value } }, 1);
}

void exact_clear(struct exact_reading *reading)
{
	vec_free(&reading->shares);
	breakdown_clear(&reading->where);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/sample/run_share.h"

#include <math.h>

/* Hits are at best Poisson. */
static void add_span(struct run_share *share, double ratio, double variance, __u64 total)
{
	double span = total > share->upto ? (double)(total - share->upto) : 0;
	double poisson = fmax(share->hits, 1) / (share->entry_runs * share->entry_runs);

	share->runs += span * ratio;
	share->variance += span * span * fmax(variance, poisson);
	share->upto += (__u64)span;
}

/*
 * The runs since the previous turn get the share of that and this one together, so that the result
 * follows a load that changes. How far the two differ shows how well a turn stands for its time.
 */
void run_share_add_turn(struct run_share *share, double hits, double entry_runs, __u64 total)
{
	double ratio = (share->hits + hits) / (share->entry_runs + entry_runs);
	double step = share->entry_runs ? hits / entry_runs - share->hits / share->entry_runs : 0;

	share->hits = hits;
	share->entry_runs = entry_runs;
	add_span(share, ratio, step * step / 2, total);
}

void run_share_extend(struct run_share *share, __u64 total)
{
	add_span(share, share->hits / share->entry_runs, 0, total);
}

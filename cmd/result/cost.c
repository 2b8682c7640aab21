// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/cost.h"

#include <math.h>

#include "result/histogram.h"

static double probe_cost(const struct tally *tally, const struct calibration *overhead)
{
	return overhead->done ? (double)tally->nested + overhead->per_run * (double)tally->count
			      : 0;
}

__u64 tally_measured(const struct tally *tally)
{
	return growth(tally->extrapolated, tally->count);
}

/* The part of one of the tally's sums that belongs to the runs that were really measured. */
static __u64 measured_part(const struct tally *tally, double sum)
{
	double share =
		tally->extrapolated ? (double)tally_measured(tally) / (double)tally->count : 1;

	return tally->count ? (__u64)round(fmax(sum, 0) * share) : 0;
}

__u64 tally_raw(const struct tally *tally)
{
	return tally->extrapolated ? measured_part(tally, (double)tally->sum) : tally->sum;
}

__u64 tally_probes(const struct tally *tally, const struct calibration *overhead)
{
	return measured_part(tally, probe_cost(tally, overhead));
}

double tally_net_mean(const struct tally *tally, const struct calibration *overhead)
{
	return ((double)tally->sum - probe_cost(tally, overhead)) / (double)tally->count;
}

struct cost tally_cost(const struct tally *tally, const struct tally *before,
		       const struct calibration *overhead)
{
	struct cost cost = { .has_mean = tally->count != 0 };

	if (!cost.has_mean)
		return cost;
	cost.mean = fmax(tally_net_mean(tally, overhead), 0);
	if (!hist_total(tally))
		return cost;
	cost.has_range = true;
	cost.min = tally->min;
	cost.max = tally->max;
	/* Runs that read below zero take nothing from the longest, if that is exactly known. */
	if (!before->count)
		cost.mean = fmax(cost.mean, (double)cost.max / (double)tally->count);
	cost.p50 = hist_percentile(tally, 500);
	cost.p90 = hist_percentile(tally, 900);
	cost.p99 = hist_percentile(tally, 990);
	cost.p999 = hist_percentile(tally, 999);
	return cost;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/histogram.h"

#include <math.h>
#include <sys/param.h>

__u64 hist_lower(__u32 bucket)
{
	if (bucket < 2 * HIST_STEPS)
		return bucket;
	return (__u64)(HIST_STEPS + bucket % HIST_STEPS) << (bucket / HIST_STEPS - 1);
}

__u64 hist_upper(__u32 bucket)
{
	return hist_lower(bucket + 1) - 1;
}

__u64 hist_total(const struct tally *tally)
{
	__u64 total = 0;

	for (__u32 i = 0; i < tally->bucket_count; i++)
		total += tally->buckets[i];
	return total;
}

__u64 hist_percentile(const struct tally *tally, unsigned int permille)
{
	__u64 total = hist_total(tally);
	__u64 rank = total / 1000 * permille + (total % 1000 * permille + 999) / 1000;
	__u32 bucket = tally->first_bucket;

	for (__u64 seen = 0; bucket < HIST_BUCKETS - 1; bucket++) {
		seen += tally_bucket(tally, bucket);
		if (seen && seen >= rank) {
			__u64 middle = (hist_lower(bucket) + hist_upper(bucket) + 1) / 2;

			return MIN(MAX(middle, tally->min), tally->max);
		}
	}
	return tally->max;
}

double hist_deviation(const struct tally *tally)
{
	double total = (double)hist_total(tally);
	double sum = 0;
	double squares = 0;

	for (__u32 i = tally->first_bucket; i < tally->first_bucket + tally->bucket_count; i++) {
		double middle = ((double)hist_lower(i) + (double)hist_upper(i)) / 2;

		sum += middle * (double)tally_bucket(tally, i);
		squares += middle * middle * (double)tally_bucket(tally, i);
	}
	return total ? sqrt(fmax(squares / total - pow(sum / total, 2), 0)) : 0;
}

__u64 tally_bucket(const struct tally *tally, __u32 bucket)
{
	__u32 index = bucket - tally->first_bucket;

	return index < tally->bucket_count ? tally->buckets[index] : 0;
}

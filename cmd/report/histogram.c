// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "report/histogram.h"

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

__u64 hist_total(const __u64 *buckets)
{
	__u64 total = 0;

	for (__u32 i = 0; i < HIST_BUCKETS; i++)
		total += buckets[i];
	return total;
}

__u64 hist_percentile(const __u64 *buckets, unsigned int percent, __u64 min, __u64 max)
{
	__u64 total = hist_total(buckets);
	__u64 rank = total / 100 * percent + (total % 100 * percent + 99) / 100;
	__u64 seen = 0;

	for (__u32 i = 0; i < HIST_BUCKETS - 1; i++) {
		seen += buckets[i];
		if (seen && seen >= rank) {
			__u64 middle = (hist_lower(i) + hist_upper(i) + 1) / 2;

			return MIN(MAX(middle, min), max);
		}
	}
	return max;
}

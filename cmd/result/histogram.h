/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Reading the buckets that hist_bucket() fills. */
#pragma once

#include "result/snapshot.h"

__u64 hist_lower(__u32 bucket);
/* The highest value in the bucket. The last one also holds all that lies above. */
__u64 hist_upper(__u32 bucket);
/* The middle of the bucket that holds the nearest rank for `permille`, kept within min and max. */
__u64 hist_percentile(const struct tally *tally, unsigned int permille);
/* The runs in the buckets. */
__u64 hist_total(const struct tally *tally);
/* The standard deviation of the runs, from the middles of their buckets. */
double hist_deviation(const struct tally *tally);

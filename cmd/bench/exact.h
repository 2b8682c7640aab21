/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What is known exactly of one metric of one program. */
#pragma once

#include "bench/breakdown.h"
#include "result/report.h"

/* One input, in the two passes that count it. */
struct counted_run {
	__s32 ret;
	__u64 costs[2];
};

struct exact_cost {
	__u64 runs;
	__u64 total;
	struct cost per_run;
	double half_width; /* of the mean's 95% interval; 0 where the two passes agree */
};

struct exact_share {
	__s64 ret;
	struct exact_cost cost;
};

struct exact_reading {
	struct exact_cost cost; /* no runs if it is not known */
	VEC(struct exact_share) shares; /* by ascending `ret` */
	struct breakdown where;
};

/*
 * The figures are the first pass's. It reorders `runs`, and lists at most `max_shares`, or none.
 */
void exact_of_runs(struct counted_run *runs, size_t count, size_t max_shares,
		   struct exact_reading *reading);
void exact_of_load(__u64 value, struct exact_reading *reading);
void exact_clear(struct exact_reading *reading);

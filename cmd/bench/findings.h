/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What a benchmark has found so far. It runs in blocks, each on new loads, which give one
 * independent value for each cost; the confidence intervals come from how those vary.
 */
#pragma once

#include "bench/exact.h"
#include "host/machine.h"
#include "result/estimate.h"
#include "result/snapshot.h"

#define BENCH_SIDES 2
#define BENCH_MAX_RETURNS 256
#define MANY_RETURNS_NOTE "the program returns more than %d different values, which are not listed"

/* The runs that were not discarded, and their cost beyond the empty program's. */
struct bench_sum {
	double runs;
	double cost;
};

/* The runs with one return value. */
struct bench_share {
	__s64 ret;
	__u64 inputs; /* in the first pass, which runs each once */
	__u64 runs; /* after it */
	struct bench_sum latest[METRIC_SLOTS]; /* in the block in progress */
	VEC(struct bench_sum) blocks[METRIC_SLOTS];
	struct bench_sum sums[METRIC_SLOTS]; /* of the blocks that are not trimmed */
};

/* One program. */
struct bench_side {
	const struct target *target;
	__u64 runs; /* after the first pass */
	VEC(struct bench_share) shares;
	bool many_returns; /* more than `shares` takes */
	double measured[METRIC_SLOTS]; /* runs */
	struct estimate costs[METRIC_SLOTS];
	struct estimate untrimmed[METRIC_SLOTS]; /* with no round discarded */
	struct notes notes; /* on how it was timed */
	struct exact_reading exact[EXACT_COUNT];
	struct breakdown time; /* from samples */
	struct notes time_notes;
	char *count_error; /* why the counted ones are missing */
	struct notes count_notes;
};

/* One metric in one block. */
struct bench_block {
	double runs; /* of each program */
	double baseline;
	double costs[BENCH_SIDES];
	double untrimmed[BENCH_SIDES];
};

struct bench {
	struct machine machine;
	struct metric_set metrics;
	char *missing[METRIC_SLOTS]; /* why a metric is not measured */
	bool steady[METRIC_SLOTS]; /* see metric_is_steady() */
	struct bench_side sides[BENCH_SIDES];
	size_t side_count;
	size_t inputs;
	bool has_packets;
	bool is_sampled; /* each pass takes other inputs */
	bool judges_verdicts;
	bool times_only_to_judge; /* nobody asked for the time, so a clear failure is enough */
	double threshold;
	bool refused; /* it did not load, so every metric is missing */
	bool is_callee; /* it has only the metrics that come from loading */
	bool is_removed; /* in a comparison, its only side is the old one */
	struct estimate baselines[METRIC_SLOTS];
	VEC(struct bench_block) blocks[METRIC_SLOTS];
	__u64 elapsed_ns;
	struct notes notes;
};

/* Finds or adds it; NULL once there are too many. It moves at the next call. */
struct bench_share *bench_share_of(struct bench_side *side, __s64 ret);
/* Only finds it. */
const struct bench_share *bench_find_share(const struct bench_side *side, __s64 ret);
void bench_add_block(struct bench *bench, size_t metric, const struct bench_block *added);
/* Drops all that followed the first pass. */
void bench_forget(struct bench *bench);
/* Whether more blocks would add nothing that matters. */
bool bench_is_tight(const struct bench *bench, size_t metric);
/* Half the width of the interval of the cost, or of the difference between two sides. */
double bench_half_width(const struct bench *bench, size_t metric);
/* The same for the runs with one return value, given the second side's share. */
double bench_share_half_width(const struct bench *bench, const struct bench_share *share,
			      size_t metric);

/* Of a metric that is timed. */
bool bench_is_measured(const struct bench *bench, size_t metric);
/* NULL for a metric that cannot be split. */
const struct breakdown *bench_breakdown(const struct bench_side *side, const struct metric *metric);
/* A default metric that the machine lacks is left out without a word. */
bool bench_shows(const struct bench *bench, size_t metric);
void bench_note_outliers(const struct bench *bench, const struct bench_side *side, size_t metric,
			 struct notes *notes);
/* The metrics that are not exact, for a benchmark with one side. It points into `bench`. */
void bench_to_snapshot(const struct bench *bench, struct snapshot *snapshot);
void bench_clear(struct bench *bench);

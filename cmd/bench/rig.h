/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The state that the steps of test_run_measure() share. */
#pragma once

#include "bench/runner.h"
#include "bench/call.h"
#include "bench/meter.h"
#include "bench/subject.h"

#define RIG_ROUNDS 5
#define RIG_MAX_CALLS 256 /* in a round */
#define RIG_MAX_INPUTS 1024 /* in a pass */
#define RIG_SUBJECTS (BENCH_SIDES + 1)

struct rig {
	struct test_run_config *config;
	struct bench *bench;
	struct subject subjects[RIG_SUBJECTS]; /* the sides, then the empty program */
	size_t subject_count;
	struct meter meters[METRIC_SLOTS]; /* by metric */
	struct call call;
	__s32 *first_results[BENCH_SIDES]; /* by input */
	bool fresh; /* each run needs a call of its own */

	/* The plan. */
	__u32 repeat;
	size_t round_calls;
	size_t passes; /* in a block; 0 until one has been timed */
	__u64 block_ns;

	size_t rounds_done;
	unsigned short random[3];
	/* Of the latest rounds. */
	__u64 readings[RIG_ROUNDS][RIG_SUBJECTS][RIG_MAX_CALLS];
	__s32 results[RIG_ROUNDS][RIG_SUBJECTS][RIG_MAX_CALLS];
};

static inline bool rig_measures(const struct rig *rig, size_t metric)
{
	return !rig->bench->missing[metric] &&
	       rig->bench->metrics.items[metric].source != METRIC_RUNS;
}

/* Runs each input once, in order, for the verdicts, and drops those that the kernel refuses. */
int rig_first_pass(struct rig *rig);
/*
 * Checks the call that a side has just made. True if it shows that the runs of one call are not
 * alike; `fresh` is then set.
 */
bool rig_needs_fresh(struct rig *rig, size_t side, size_t input);
/* Chooses the repeat count and the length of a round. */
int rig_plan(struct rig *rig);
/* Adds a block to the result. -EAGAIN if the plan no longer holds, -EINTR on a signal; not logged.
 */
int rig_block(struct rig *rig);

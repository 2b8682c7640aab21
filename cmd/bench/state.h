/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The state that the steps of bench_measure() share. */
#pragma once

#include "bench/bench.h"
#include "bench/call.h"
#include "perf/meter.h"
#include "bench/loaded.h"
#include "host/cpus.h"

#define RUNNER_ROUNDS 5
#define RUNNER_MAX_CALLS 256 /* in a round */
#define RUNNER_MAX_INPUTS 1024 /* in a pass */
#define RUNNER_PROGS (BENCH_SIDES + 1)

struct runner {
	struct bench_config *config;
	struct bench *bench;
	struct loaded_prog progs[RUNNER_PROGS]; /* the sides, then the empty program */
	size_t prog_count;
	struct meter meters[METRIC_SLOTS]; /* by metric */
	int cpu; /* -1 if it cannot stay on one */
	struct affinity allowed; /* before that */
	struct call call;
	__s32 *first_results[BENCH_SIDES]; /* by input */
	__u64 *first_outcomes[BENCH_SIDES]; /* likewise, if it counts; see call_outcome() */
	bool fresh; /* each run needs a call of its own */

	/* The plan. */
	__u32 repeat;
	size_t round_calls;
	size_t passes; /* in a block; 0 until one has been timed */
	__u64 block_ns;

	size_t rounds_done;
	unsigned short random[3];
	/* Of the latest rounds. */
	__u64 readings[RUNNER_ROUNDS][RUNNER_PROGS][RUNNER_MAX_CALLS];
	__s32 results[RUNNER_ROUNDS][RUNNER_PROGS][RUNNER_MAX_CALLS];
};

static inline bool runner_measures(const struct runner *runner, size_t metric)
{
	enum metric_source source = runner->bench->metrics.items[metric].source;

	return !runner->bench->missing[metric] && source != METRIC_RUNS && source != METRIC_EXACT;
}

/* Makes one run, for call_outcome(). Nothing is logged; -EINTR on a signal. */
int runner_run_once(struct runner *runner, size_t input, int prog_fd);
/* Counts the instructions of a side, after the first pass. */
int runner_count(struct runner *runner, size_t side);
/* Runs each input once, in order, for the verdicts, and drops those that the kernel refuses. */
int runner_first_pass(struct runner *runner);
/*
 * Checks the call that a side has just made. True if it shows that the runs of one call are not
 * alike; `fresh` is then set.
 */
bool runner_needs_fresh(struct runner *runner, size_t side, size_t input);
/* Chooses the repeat count and the length of a round. */
int runner_plan(struct runner *runner);
/*
 * Adds a block to the result. -EAGAIN if the plan no longer holds, -EINTR on a signal; not logged.
 */
int runner_block(struct runner *runner);

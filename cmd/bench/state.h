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

/* What makes a pass over the inputs do what the first one did. Each serves for those before it. */
enum reset {
	RESET_NONE,
	RESET_ORDER, /* nothing is put back, but each input runs once, in order */
	RESET_MAPS,
	RESET_LOAD,
};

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
	enum reset reset;
	bool writes_maps[BENCH_SIDES]; /* never set under `warm` */
	bool has_run[BENCH_SIDES]; /* since its latest reset */

	/* The plan. */
	bool plan_holds;
	__u32 max_repeat; /* for which the ring buffers have room */
	__u32 repeat;
	size_t round_calls;
	size_t passes; /* in a block; 0 until one has been timed */
	__u64 block_ns;

	unsigned short random[3];
	/* By round, program and call; see slot_of(). */
	__u64 *readings;
	__s32 *results;
};

static inline bool runner_measures(const struct runner *runner, size_t metric)
{
	enum metric_source source = runner->bench->metrics.items[metric].source;

	return !runner->bench->missing[metric] && source != METRIC_RUNS && source != METRIC_EXACT;
}

/* Makes one run, for call_outcome(). Nothing is logged; -EINTR on a signal. */
int runner_run_once(struct runner *runner, size_t input, const struct loaded_prog *prog);
/* Counts the instructions of a side, after the first pass. */
int runner_count(struct runner *runner, size_t side);
/*
 * Finds the least reset after which a side takes the paths of its first pass, by counting a copy of
 * it. `is_late` asks only whether the timed runs have needed one. Fails in silence if it cannot be
 * counted.
 */
int runner_try_resets(struct runner *runner, size_t side, bool is_late, enum reset *reset);
/* Runs each input once, in order, for the verdicts, and drops those that the kernel refuses. */
int runner_first_pass(struct runner *runner);
/*
 * Checks the call that a side has just made. True if it shows that the runs of one call are not
 * alike; `fresh` is then set.
 */
bool runner_needs_fresh(struct runner *runner, size_t side, size_t input);
/* Sets `reset`, after the first pass. Unless `warm`, maps_save() must have come before that. */
int runner_choose_reset(struct runner *runner);
/* After the first block, on the first load. -EAGAIN, in silence, if it has needed a reset. */
int runner_check_reset(struct runner *runner);
void runner_require_reset(struct runner *runner, size_t side, enum reset reset);
/* Gets a side ready for a pass. */
int runner_reset(struct runner *runner, size_t side);
/* Loads every side anew, with new maps and `setup`. */
int runner_reload(struct runner *runner);
/* loaded_set_up() for a load that is not the first. */
int runner_set_up_again(struct runner *runner, struct loaded_prog *prog);
/* Chooses the repeat count and the length of a round. */
int runner_plan(struct runner *runner);
/* Adds a block to the result. -EINTR on a signal, and -EAGAIN without `plan_holds`; not logged. */
int runner_block(struct runner *runner);

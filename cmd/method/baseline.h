/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From repeated readings of one cost, some of them interrupted, to that cost. */
#pragma once

#include "result/snapshot.h"

/*
 * Sorts the readings, of which there must be some. The result is the mean of their middle half,
 * which ignores interrupts as a median does, yet resolves a cost finer than the clock's step. The
 * spread is from the tenth to the ninetieth percentile.
 */
struct calibration baseline_of(double *readings, size_t count);

/* Something empty that can be run again and again under probes. */
struct baseline_trial {
	size_t count; /* of the readings that a run gives */
	__u64 awaited; /* bit i: reading i can be had on this kind of core */
	__u64 turn_ns; /* of a group of counters on the PMU, or 0 */
	/* Runs it once, and sets the readings that were not lost. */
	int (*run)(void *context, double *readings);
	void (*take_turns)(void *context);
	void *context;
};

/* Sets the result for each of the readings, unless too few runs gave it. */
int baselines_measure(const struct baseline_trial *trial, struct calibration *results);

/*
 * For a count that repeats to within `jitter` unless something adds to it. Sorts the readings, and
 * returns the mean of those near the lowest one that repeats, which is right even if most were
 * interrupted. If none of the lower half repeats, the work itself varies, and the median stands in.
 */
double steady_reading_of(double *readings, size_t count, double jitter);

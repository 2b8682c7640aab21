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

/*
 * For a count that repeats to within `jitter` unless something adds to it. Sorts the readings, and
 * returns the mean of those near the lowest one that repeats, which is right even if most were
 * interrupted. If none of the lower half repeats, the work itself varies, and the median stands in.
 */
double steady_reading_of(double *readings, size_t count, double jitter);

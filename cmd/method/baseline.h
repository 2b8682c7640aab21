/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the readings of empty runs to a calibration. */
#pragma once

#include "result/snapshot.h"

/*
 * Sorts the readings, of which there must be some. The result is the mean of their middle half,
 * which ignores interrupts as a median does, yet resolves a cost finer than the clock's step. The
 * spread is from the tenth to the ninetieth percentile.
 */
struct calibration baseline_of(double *readings, size_t count);

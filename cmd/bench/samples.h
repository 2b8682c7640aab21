/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Where the time of the timed runs goes. An interrupt would add to their time, so they are made
 * once more for the samples, on the load that a block has just timed.
 */
#pragma once

#include "bench/state.h"
#include "host/ksyms.h"
#include "target/prog/scan.h"

/* All zeroes is a new one. */
struct samples {
	struct prog_scan *scan;
	struct ksyms ksyms;
	bool failed;
};

/* Adds one of `parts` parts of them to each side's `time`. -EINTR, in silence, on a signal. */
int samples_take(struct samples *samples, struct runner *runner, size_t parts);
/* Turns them into parts of the time of a run, once that is known. */
void samples_settle(const struct samples *samples, struct runner *runner);
void samples_clear(struct samples *samples);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Under a budget, or for a hot target, the share of runs that is measured changes. Adding up
 * the measured ones would favour the times when that share was high, so each stretch is multiplied
 * by the runs that it stands for.
 */
#pragma once

#include "result/snapshot.h"

/* Of these series, only the runs, losses, tallies and slices are in use. */
struct weights {
	struct series raw; /* as of the last call */
	struct series pattern; /* the latest stretch that had runs, for those that have none */
	struct series sum;
	__u64 dropped[METRIC_SLOTS]; /* measured runs that are in no sum */
};

/*
 * Ends a stretch. `raw` is what the probes have recorded since the start, and `runs` is what that
 * stands for. With `whole`, every run of the stretch was to be measured.
 */
void weights_add(struct weights *self, const struct series *raw, __u64 runs, bool whole);
/* Before that: forgets the stretch's costs if their callees' probes took over that share. */
void weights_drop_if_nested(struct weights *self, const struct series *raw, double share);
/* Adds the weighted runs, losses, tallies and slices to a series that has its readings. */
void weights_put(const struct weights *self, struct series *series);
void weights_clear(struct weights *self);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From a tally to the cost of its runs without the probes, for a row or a part of one. */
#pragma once

#include "result/report.h"

/* One metric of one target at two times. Before the start, everything is zero. */
struct reading_pair {
	const struct series *before;
	const struct series *now;
	const struct reading *earlier;
	const struct reading *reading;
	size_t index;
};

/* Whether the reading's 0 comes from a counter that may not work. */
static inline bool reading_is_unproven(const struct reading *reading)
{
	return reading->metric->unproven && reading->tally.count && !reading->tally.sum;
}

/* The runs that were really measured, their readings, and the probes' part of those. */
__u64 tally_measured(const struct tally *tally);
__u64 tally_raw(const struct tally *tally);
__u64 tally_probes(const struct tally *tally, const struct calibration *overhead);

/* From the raw sum, so that clamping single runs at zero does not bias it. It may be negative. */
double tally_net_mean(const struct tally *tally, const struct calibration *overhead);
/* `tally` is what was added to `before`. */
struct cost tally_cost(const struct tally *tally, const struct tally *before,
		       const struct calibration *overhead);

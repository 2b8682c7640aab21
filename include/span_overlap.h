/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * An end is paired with the latest begin on its thread. That is wrong where runs of a span overlap
 * there, as the requests of an event loop do. Both sides compile this file.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

/* What the probes have seen of one span. An id is the first argument of a USDT probe. */
struct span_evidence {
	__u64 displaced; /* begins that found a run open, and were not nested in it */
	__u64 surplus; /* ends that came again, with no run open */
	__u64 resumed; /* begins that followed such an end */
	__u64 crossed; /* ends with the id of an earlier begin than the latest */
	__u64 not_ids; /* ends whose id no begin had, and begins whose id was in use */
	__u64 unpaired; /* ends that were given up because of all this */
};

/*
 * Errors only displace runs, and an end that other paths reach too only makes a surplus. Small
 * numbers that are no ids cross by chance, but about half as often as they prove to be none.
 */
static inline __attribute__((always_inline)) bool spans_overlap(const struct span_evidence *seen)
{
	return (seen->displaced && seen->surplus) || seen->crossed > 2 * seen->not_ids;
}

/* Runs that were open before the probes went on show only when they end, after the last begin. */
static inline bool spans_drained(const struct span_evidence *seen)
{
	return seen->surplus && !seen->resumed;
}

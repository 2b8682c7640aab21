/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Divides a budget among targets. A load is a share of one CPU. No I/O. */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

/* The time that the probes add to a run. */
struct price {
	double counting_ns; /* 0 while it is unknown */
	double measuring_ns; /* on top of that */
};

/* How a target is probed. */
struct throttle_level {
	__u32 every; /* one run in so many is measured */
	bool in_bursts; /* not even counting all its runs fits */
};

struct claim {
	double counting_load; /* of probes that only count */
	double measuring_load; /* what measuring every run adds to that */
	struct throttle_level level; /* the present one, and then the one that it should have */
	void *owner;
};

/*
 * Sorts the claims and sets their levels. Each gets an equal share of what the cheaper ones have
 * left. None is measured more often than `min_every`, nor more often than now unless `may_rise`.
 * Returns the load that is left.
 */
double shares_divide(struct claim *claims, size_t count, double limit, __u32 min_every,
		     bool may_rise);

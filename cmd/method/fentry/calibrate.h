/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Runs the real probes, with the real counters, around empty functions. */
#pragma once

#include "method/fentry/attach.h"

/* What the probes' cost depends on. */
struct fentry_shape {
	const struct fentry_object *object;
	bool subprog;
	bool guard;
	__u32 arg_count;
};

struct fentry_costs {
	struct fentry_shape shape;
	bool stats_on; /* run-time statistics, which lengthen the probes */
	struct fentry_overheads in[CONTEXT_COUNT];
};

/* Fills in what follows the shape, and any `price`. The arrays must have the calibration sites. */
int fentry_calibrate(const struct fentry_arrays *arrays, struct fentry_costs *costs,
		     struct price *price);
/* So must they for this. */
int fentry_find_price(const struct fentry_arrays *arrays, struct price *price);

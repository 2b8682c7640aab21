/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Runs the real probes, with the real counters, around empty functions. */
#pragma once

#include "method/fentry/kernel.h"

/* What the probes' cost depends on. */
struct fentry_shape {
	bool subprog;
	bool guard;
	__u32 arg_count;
};

struct fentry_costs {
	struct fentry_shape shape;
	bool stats_on; /* run-time statistics, which lengthen the probes */
	struct fentry_overhead in[CONTEXT_COUNT];
};

/* Fills in what follows the shape. */
int fentry_calibrate(struct fentry_kernel *kernel, struct fentry_costs *costs);

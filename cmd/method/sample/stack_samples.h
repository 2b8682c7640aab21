/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Samples of the CPU clock with copies of the user stack, at a rate that goes by their cost. */
#pragma once

#include "perf/ring.h"

struct sample_rate {
	__u64 period_ns;
	double cost_ns; /* of one */
};

/* The event, whose samples have what user_stack_parse() takes. */
struct perf_event_attr stack_samples_attr(__u32 copy_bytes);
/* Opens it, disabled, so that it takes about `share` of a busy CPU. An error is not logged. */
int stack_samples_open(struct perf_event_attr attr, double share, struct rings **rings,
		       struct sample_rate *rate);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Divides the time of a call among its thread's states and stacks. */
#pragma once

#include "observer/inside/frames.h"

/* The frame that stands for a time in which no stack was taken. */
#define STACK_NOT_SAMPLED "(not sampled)"

struct split {
	struct history *history;
	struct stacks *stacks;
	__u64 period_ns; /* of the samples */
	struct ring_gaps wait_gaps;
	struct ring_gaps sample_gaps;

	/* The results for the latest record. */
	struct inside inside;
	struct stack_frames callers; /* empty if no stack showed them */
};

/* False if some of the thread's switches are missing. It may be called again for the same record.
 */
bool split_record(struct split *split, const struct record *record);
void split_clear(struct split *split);

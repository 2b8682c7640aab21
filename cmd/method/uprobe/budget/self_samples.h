/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Self time from samples of the CPU clock. A difference of probed times cannot give it once callees
 * go without probes. The events belong to the CPUs: a timer that belongs to a thread is set anew at
 * each context switch, which costs a server more than the samples do.
 */
#pragma once

#include "method/uprobe/state.h"
#include "perf/ring.h"
#include "target/stack/spaces.h"

struct code_span {
	__u64 inode;
	__u64 offset;
	__u64 size;
	size_t func;
};

/* All zeroes is one that takes no samples. */
struct self_samples {
	struct rings *rings;
	struct spaces spaces; /* its root is that of the family, or 0 for all processes */
	__u64 period_ns;
	double cost_ns; /* of one */
	VEC(struct code_span) spans; /* by inode and offset */
	unsigned int slowings;
	__u64 *self_ns; /* by function */
	__u64 placed; /* samples in the family, in a function or not */
};

/* They cost each busy CPU about `share` of its time. An error is not logged. */
int self_samples_open(struct self_samples *self, const struct uprobes *uprobes, double share);
void self_samples_enable(struct self_samples *self, bool enable);
void self_samples_drain(struct self_samples *self);
/* What they cost, as a share of the CPU time. */
double self_samples_load(const struct self_samples *self);
void self_samples_clear(struct self_samples *self);

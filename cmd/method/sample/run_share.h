/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A stage's runs, estimated from its share of its entry programs' runs in short turns. */
#pragma once

#include <linux/types.h>

/* All zeroes has seen no turn. */
struct run_share {
	double runs;
	double variance;
	__u64 upto; /* the entry runs that `runs` stands for */
	/* Of the latest turn. */
	double hits;
	double entry_runs;
};

/* A turn in which the entry programs ran, and at whose end they had run `total` times. */
void run_share_add_turn(struct run_share *share, double hits, double entry_runs, __u64 total);
/* Carries the latest turn's share on to `total`. There must have been one. */
void run_share_extend(struct run_share *share, __u64 total);

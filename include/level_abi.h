/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How the probes on user and kernel functions read their metrics. Both sides compile this file. */
#pragma once

#include "abi.h"

/* Open calls lie in sets of so many slots. A call whose set is full is lost as table_full. */
#define SLOT_WAYS 16

enum source {
	SOURCE_NONE,
	SOURCE_TIME,
	SOURCE_CPU_TIME,
	SOURCE_COUNTER,
};

/* How one metric is read. */
struct metric_setup {
	__u32 source;
	__u32 first_event; /* in the perf event array; the CPU is added */
	__u32 may_multiplex;
	__u32 leader; /* the metric that leads its group */
};

struct level {
	__u64 value;
	__u64 off_ns; /* how long the counter has been off the PMU */
};

struct level_settings {
	__u32 count;
	struct metric_setup setups[METRIC_SLOTS];
	__u8 reads_clock;
	__u8 follows_switches; /* some metric belongs to the thread */
	__u8 pinned; /* the counters are, and the cheap read is enough */
	__u8 is_hybrid; /* there are several kinds of core */
	__u8 kind_of_cpu[HYBRID_CPUS];
};

/*
 * Running totals of one metric, from which a call learns what happened inside it, by comparing them
 * at its two ends. No call points at another, so those that never return do no harm.
 */
struct totals {
	__u64 hit_costs; /* the cost of all hits */
	__s64 done; /* the corrected cost of the calls that ended, each counted once */
};

/* One metric of a thread at the entry of a call. */
struct mark {
	struct level level;
	struct totals totals;
};

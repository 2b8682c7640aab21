/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the probes on kernel functions share with user space. Both sides compile this file. */
#pragma once

#include "arg_abi.h"
#include "fentry_abi.h"
#include "level_abi.h"
#include "switch_check.h"

/* For threads, and as many for open calls. */
#define KERNEL_SET_BITS 11
#define KERNEL_SLOTS (SLOT_WAYS << KERNEL_SET_BITS)

/* The sites of calibration follow those of the targets. */
enum {
	KERNEL_EMPTY,
	KERNEL_EMPTY_CALLER,
	KERNEL_CALIBRATION_FUNCS,
};

struct kernel_settings {
	__u32 cpu_limit;
	__u32 own_pid;
	__u64 above_value;
	__u32 above;
	__u8 measuring; /* the exits read the metrics */
	__u8 tracing;
	__u8 within;
	__u8 corrects;
	__u32 has_family;
	__u32 padding;
};

/* What the probes cost on one kind of core. */
struct kernel_costs {
	__s64 excess[METRIC_SLOTS]; /* of an empty function's reading, over the least baseline */
	__u64 measured[METRIC_SLOTS]; /* what they add to a caller's reading */
	__u64 counted[METRIC_SLOTS]; /* the same, for a call that is only counted */
};

/* One function. */
struct kernel_site {
	__u64 threshold; /* FENTRY_ALWAYS divided by `every` */
	__u32 active;
	/* A call ends only in the one that it began in, which spans no time unprobed. */
	__u32 epoch;
	struct arg_place ret;
	struct arg_places places;
	__u64 last_start_ns;
};

/* One function on one CPU. No field is written by both of its probes. */
struct kernel_counts {
	__u64 runs;
	__u64 opened;
	__u64 table_full;
	__u64 skipped; /* hits that came during another probe on their thread */
	__u64 threadless; /* hits on a thread for which there was no room */
	__u64 closed;
	__u64 scratch[2]; /* for the entry and for the exit */
	__u64 padding[7];
	__u64 latest[METRIC_SLOTS]; /* for calibration: the last call's readings; ~0 if lost */
};
_Static_assert(sizeof(struct kernel_counts) == 192, "CPUs must not share a cache line");

/* One metric of a thread. */
struct kernel_metric {
	struct level offset;
	struct level now;
	struct totals totals;
};

/* Under `pid`: who started a thread. */
enum birth {
	BORN_UNSEEN, /* so its pid tells */
	BORN_IN_FAMILY,
	BORN_OUTSIDE,
};

/* Only the metrics that are in use are allocated. */
struct kernel_thread {
	__u32 busy; /* a probe is running on it */
	__u32 open; /* its calls that are being measured, and those that missed their exits */
	__u32 switches;
	__u32 valid; /* bit i: metrics[i].now was read */
	struct switch_check check;
	__u32 is_known;
	__u16 is_own; /* it is a thread of bpfprof */
	__u16 birth;
	struct kernel_metric metrics[METRIC_SLOTS];
};

/* An open call. */
struct kernel_call {
	__u32 site;
	__u32 epoch;
	__u32 valid;
	__u32 switches;
	struct switch_check check;
	struct run_keys keys;
	struct mark marks[METRIC_SLOTS];
};

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What every probe shares with user space. Both sides compile this file. */
#pragma once

#include <linux/types.h>

/* A run takes up to METRIC_MAX metrics; `time` may be added when one of them is missing. */
#define METRIC_MAX 8
#define METRIC_SLOTS (METRIC_MAX + 1)

/*
 * A hybrid machine has kinds of core with a PMU and a speed of their own, and so a baseline each.
 * Machines with more CPUs than this are taken to have one kind.
 */
#define CORE_KINDS 4
#define HYBRID_CPUS 256

/* Why a run that should have been measured was not. */
enum loss {
	LOSS_MULTIPLEXED, /* the counter was off the PMU for part of the run */
	LOSS_NO_EXIT, /* the run began and its end was never seen */
	LOSS_TABLE_FULL, /* no room to remember the run or its result */
	LOSS_READ_FAILED, /* the kernel refused to read the counter */
	LOSS_MIGRATED, /* the call ended on another thread than it began on */
	LOSS_PREEMPTED, /* other work shared the counter during the run */
	LOSS_RECURSION, /* the kernel skipped a probe that had interrupted itself */
	LOSS_COUNT,
	LOSS_NONE, /* the run was measured; never an index */
};

/*
 * Log-linear buckets: exact below 64, then 32 steps a doubling, so that the middle of a bucket is
 * within 1.6% of every value in it. Values of 2^40 and more share the last bucket.
 */
#define HIST_STEP_BITS 5
#define HIST_STEPS (1U << HIST_STEP_BITS)
#define HIST_VALUE_BITS 40
#define HIST_BUCKETS ((HIST_VALUE_BITS - HIST_STEP_BITS + 1) * HIST_STEPS)

static inline __attribute__((always_inline)) __u32 hist_bucket(__u64 value)
{
	__u32 shift = 63 - HIST_STEP_BITS - __builtin_clzll(value | HIST_STEPS);

	return value >> HIST_VALUE_BITS ? HIST_BUCKETS - 1
					: shift * HIST_STEPS + (__u32)(value >> shift);
}

/*
 * How many bits a number has. BPF has no instruction for it, and a target meets few lines of this.
 */
#define HIST_TABLE_BITS 15
static const __u8 hist_bit_lengths[1U << HIST_TABLE_BITS] = {
	[1] = 1,
	[2 ... 3] = 2,
	[4 ... 7] = 3,
	[8 ... 15] = 4,
	[16 ... 31] = 5,
	[32 ... 63] = 6,
	[64 ... 127] = 7,
	[128 ... 255] = 8,
	[256 ... 511] = 9,
	[512 ... 1023] = 10,
	[1024 ... 2047] = 11,
	[2048 ... 4095] = 12,
	[4096 ... 8191] = 13,
	[8192 ... 16383] = 14,
	[16384 ... 32767] = 15,
};

static inline __attribute__((always_inline)) __u64 small_bucket(__u64 value)
{
	__u64 shift = hist_bit_lengths[value >> (HIST_STEP_BITS + 1)];

	return shift * HIST_STEPS + (value >> shift);
}

/*
 * As hist_bucket(), in the same number of instructions for every value below 2^21. A caller's
 * correction is one constant for each call of a probed callee, so that probe must not vary in
 * length. The verifier also has 3 paths to follow, and not 64.
 */
static inline __attribute__((always_inline)) __u64 probe_bucket(__u64 value)
{
	__u64 shift;

	if (__builtin_expect(value < (__u64)HIST_STEPS << 16, 1))
		return small_bucket(value);
	if (value >> HIST_VALUE_BITS)
		value = (1ULL << HIST_VALUE_BITS) - 1;
	shift = value >= (__u64)HIST_STEPS << 32 ? 32 : 16;
	return shift * HIST_STEPS + small_bucket(value >> shift);
}

/* In run_record.valid: the call ended in a jump, so `ret` is not its return value. */
#define RECORD_NO_RET (1U << 31)
/* The record was sent after the return, and not just before it. */
#define RECORD_RETURNED (1U << 30)

/* What `above` compares: a metric, by its index, or one of these. */
#define ABOVE_NOTHING METRIC_SLOTS
#define ABOVE_GAP (METRIC_SLOTS + 1)

/* One run, as a probe sends it to `trace`. */
struct run_record {
	__u64 start_ns; /* CLOCK_MONOTONIC */
	__u64 gap_ns; /* since the start of this target's previous run; 0 for its first */
	__s64 ret;
	__u64 goroutine; /* the address of Go's g in that process, or 0 */
	__u32 target; /* the target's index */
	__u32 pid;
	__u32 tid;
	__u32 valid; /* bit i: values[i] was measured */
	char comm[16];
	__u64 values[METRIC_SLOTS]; /* corrected costs, in the order of the run's metric set */
};
_Static_assert(sizeof(struct run_record) == 64 + 8 * METRIC_SLOTS, "both sides must agree");

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The store: results in hash maps, by target, dimension, key and metric. A slice is the runs of one
 * target that have one key in one dimension. Both sides compile this file.
 */
#pragma once

#include "abi.h"
#include "dimension.h"
#include "key_votes.h"

#define STORE_NAME_SIZE 16
/* In place of a dimension: all runs of the target. */
#define STORE_WHOLE DIMENSION_COUNT
/* Past so many keys in all, only those that win a vote get a slice. */
#define STORE_OPEN_KEYS (1U << 17)
#define STORE_VOTES 1024

/* What the probes need in order to tell whose run it is. Offsets are 0 where they are unknown. */
struct task_access {
	/* bpfprof's pid namespace, unless that is the initial one. */
	__u64 pid_ns_dev;
	__u64 pid_ns_inode;
	/* In the kernel's task_struct. */
	__u32 leader_offset;
	__u32 comm_offset;
	/* The kernel's preempt_count is in the task_struct, or else in a per-CPU variable. */
	__u32 preempt_offset;
	__u32 preempt_btf_id; /* of that variable */
	__u32 interrupt_mask; /* its bits that are set in an interrupt; 0 if it is not to be read */
	__u32 padding;
};

/* Offsets in the kernel's structures, on the way from a packet to its interface's index. */
struct device_access {
	__u32 queue_in_xdp;
	__u32 device_in_queue;
	__u32 device_in_skb;
	__u32 index_in_device;
};

/* Offsets on the way from a mapping to its file's identity. `file_in_vma` is 0 if unknown. */
struct file_access {
	__u32 start_in_vma;
	__u32 page_in_vma;
	__u32 file_in_vma;
	__u32 inode_in_file;
	__u32 super_in_inode;
	__u32 number_in_inode;
	__u32 seconds_in_inode; /* of its last modification */
	__u32 nanoseconds_in_inode;
	__u64 page_size;
};

struct store_settings {
	__u64 dimensions; /* bit i: dimension i is kept */
	struct task_access task;
	struct device_access device;
	struct file_access file;
	__u64 lacks_exchange; /* then CPUs that set a record at the same moment can lose one */
	__u64 spare_keys; /* shared by the targets that have more keys than a row has entries */
};

/* The slices that a run has been counted in, and to which its costs will go. */
struct run_keys {
	__s64 keys[DIMENSION_COUNT];
	__u64 known; /* bit i: keys[i] is set. Also KEY_IS_NEW() */
};
#define KEY_IS_NEW(by) (1ULL << (DIMENSION_COUNT + (by)))

/* One metric of one run. */
struct outcome {
	__u64 raw;
	__u64 nested;
	__s64 callees;
	__u64 cost;
	__u64 loss; /* LOSS_NONE if it was measured */
};

/* What a target counts in an array, where there is always room. */
struct store_target {
	__u64 unrecorded[METRIC_SLOTS]; /* runs for whose cost there was no page in STORE_WHOLE */
	struct {
		__u32 keys;
		__u32 winners; /* those of them that won a vote, after some runs without a slice */
		__u64 other_runs; /* the run count of SLICE_OTHER */
		__u64 left_out; /* runs, or costs of runs, that are in no slice */
	} by[DIMENSION_COUNT];
};

/*
 * Costs lie in pages, each for the runs within one doubling of one metric. A page exists once it
 * holds a run, and a run takes one lookup for each metric.
 */
#define HIST_PAGES (HIST_BUCKETS / HIST_STEPS)
/* Its counts are by enum loss. */
#define LOSS_PAGE HIST_PAGES

/* In the map of slices, `metric` and `page` are 0. */
struct store_key {
	__s64 key;
	__u32 target;
	__u16 dimension;
	__u8 metric;
	__u8 page;
};
_Static_assert(sizeof(struct store_key) == 16, "padding would be hashed");

struct store_slice {
	__u64 runs;
	char name[STORE_NAME_SIZE]; /* empty if the key has none; it need not end in a NUL */
};

struct store_page {
	__u64 sum;
	__u64 nested;
	__s64 callees;
	__u64 inverted_min; /* so that a new page is all zeroes */
	__u64 max;
	__u64 counts[HIST_STEPS];
};

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the fentry and fexit probes share with user space. Both sides compile this file. */
#pragma once

#include "arg_abi.h"
#include "store_abi.h"

/* The runs of one target that can be open on one CPU at once. A power of two. */
#define FENTRY_FRAMES 8
/* The return values that `by_ret` tells apart. One more lane takes the rest. */
#define FENTRY_RET_LANES 16
/* A lane's key is its return value XOR this, so that 0 can mark a free lane. */
#define FENTRY_RET_BIAS (1ULL << 63)
/* The arguments that a BPF function can have. */
#define FENTRY_MAX_ARGS 5

/* The threshold at which every run is measured. */
#define FENTRY_ALWAYS (1ULL << 32)
/* A value of `spilled` that sends a CPU's first run down the slow path, to find its context. */
#define FENTRY_FIRST_RUN (FENTRY_FRAMES + 1)

/*
 * Each target runs a copy of the probes, in which user space has replaced these 64-bit constants.
 * The verifier then drops what that target does not need, and no run pays for looking them up.
 */
#define FENTRY_PATCH_MARK 0x7061746368000000ULL

enum fentry_patch {
	PATCH_SITE, /* its index in `sites` */
	PATCH_FIRST_STATE, /* its index in `states` on CPU 0 */
	PATCH_GUARD, /* whether to check for context switches */
	PATCH_SAMPLED, /* as in the settings */
	PATCH_CPU_LIMIT, /* likewise */
	PATCH_FUNCS, /* the sites, from this one on, whose context it finds; may be 0 */
	PATCH_MIGRATION_OFFSET, /* of migration_disabled in the kernel's task_struct */
	PATCH_PREEMPT_COUNT, /* becomes the address of that per-CPU variable, where there is one */
	PATCH_RET_SLOT, /* one more than the return value's place in the context; 0 for none */
	PATCH_DEVICE, /* enum fentry_device */
	PATCH_IS_CALIBRATION, /* it is a kernel function of calibration */
	PATCH_COUNT,
};

/* What leads from the target's first argument to its interface. */
enum fentry_device {
	DEVICE_NONE,
	DEVICE_OF_XDP,
	DEVICE_OF_SKB,
};

/*
 * The kernel keeps a thread on its CPU around each probe, with migrate_disable(). That takes longer
 * where the target's caller has not done so already, and part of it lies between the two readings.
 * A program's type does not tell which it is: a test run of XDP has, and real traffic has not.
 */
enum fentry_context {
	CONTEXT_BOUND, /* the caller has disabled migration */
	CONTEXT_MIGRATABLE,
	CONTEXT_COUNT,
};

/* What only some pairs are compiled with. Callers name a set of these `with`. */
enum fentry_extra {
	WITH_STORE = 1,
	WITH_SPARSE = 2,
};

/* A run's values are its counters, in the order of their groups, and then its clocks. */
struct fentry_settings {
	__u32 value_count;
	__u32 counter_count;
	__u32 cpu_limit;
	__u32 leaders; /* bit i: counter i leads a group */
	__u32 timed; /* bit i: and that group is not pinned */
	__u32 elapsed; /* the value that stays right across a context switch, or METRIC_SLOTS */
	__u32 above; /* the value that must pass above_value; or ABOVE_NOTHING, ABOVE_GAP */
	__u32 frame_size;
	__u64 above_value;
	__u8 metrics[METRIC_SLOTS]; /* each value's place in a run_record */
	__u8 sampled; /* `every` */
	__u8 by_ret;
	__u8 trace;
	__u8 within;
	__u8 shared; /* several CPUs write to one cell */
	__u8 nested; /* targets may run inside each other */
	__u8 self_timed; /* the probes' length varies, so they measure themselves for callers */
	__u8 sparse; /* `states` is a hash map, which gets a state at its first run */
	__u8 has_ret_helper; /* bpf_get_func_ret(), from Linux 5.17 */
	__u8 kinds; /* of core */
	__u8 padding[5];
};
_Static_assert(sizeof(struct fentry_settings) == 64, "both sides must agree");

/* An open run. Only value_count of its values are allocated. With the store, its keys follow. */
struct fentry_frame {
	__u64 switches;
	__u64 start_ns;
	__u64 gap_ns;
	__u64 recorded; /* else it is measured only for its caller's sake */
	struct fentry_start {
		__u64 reading;
		__u64 enabled;
		__u64 running;
		__u64 probes;
		__s64 callees;
	} values[METRIC_SLOTS];
};

#define FENTRY_FRAME_SIZE(count) \
	(__builtin_offsetof(struct fentry_frame, values) + (count) * sizeof(struct fentry_start))

/* What the probes cost, in one context on one kind of core. */
struct fentry_cost {
	__u64 baseline[METRIC_SLOTS]; /* the reading for an empty target */
	__u64 whole[METRIC_SLOTS]; /* what the probes add to a caller's reading */
	__u64 excess[METRIC_SLOTS]; /* of the baseline over that of the fastest kind of core */
};

/* One target on one CPU. The kernel never runs a probe twice at once on one CPU. */
struct fentry_state {
	__u64 run_cnt;
	__u64 threshold; /* FENTRY_ALWAYS divided by `every` */
	__u32 active;
	__u32 first_cell;
	__u32 spare_cell; /* for runs that are not recorded */
	__u32 calibrating;
	__u32 spilled; /* a frame other than the first may be in use; or FENTRY_FIRST_RUN */
	__u32 exits_missed; /* so an open frame may be a stale one */
	__u64 scratch[2]; /* for the entry and for the exit */
	__u64 overlaps; /* runs that began while another was open */
	__u64 keys[FENTRY_FRAMES]; /* each open run's context address, or 0 */
	struct fentry_cost cost;
	struct fentry_cost migratable; /* replaces it in CONTEXT_MIGRATABLE */
	__u64 lost[LOSS_COUNT];
	__u64 values_lost[METRIC_SLOTS][LOSS_COUNT];
	/* The latest run's, for `trace`. On the stack, the verifier would try each mix of lost
	 * values. */
	__u64 costs[METRIC_SLOTS];
	__u64 valid;
	__u8 frames[]; /* FENTRY_FRAMES of frame_size bytes */
};

/* One target on all CPUs. */
struct fentry_site {
	__u64 ret_keys[FENTRY_RET_LANES];
	__u64 ret_mask;
	__u64 ret_sign; /* the sign bit, or 0 for an unsigned value */
	__u64 last_start_ns;
	__u32 target;
	__u32 context; /* of the first run */
	__u32 has_context;

	/* Where states are sparse. */
	__u32 active;
	__u32 shard_rows; /* the shards of each kind of core */
	__u32 lanes;
	__u64 stateless_runs; /* for which there was no room */
	__u64 threshold; /* in place of the state's */
};

_Static_assert(sizeof(struct fentry_site) == 192, "both sides must agree");

/* For by_arg: one target on one CPU. The places are in the context of the target. */
struct fentry_arg {
	struct arg_places places;
	struct call_args read;
};

/* Results for one target, some CPUs and one lane. Only value_count of its tallies are allocated. */
struct fentry_cell {
	__u64 run_cnt; /* with `by_ret` */
	struct fentry_tally {
		__u64 count;
		__u64 sum;
		__u64 min; /* all ones at first */
		__u64 max;
		__u64 nested;
		__s64 callees;
		__u64 buckets[HIST_BUCKETS];
	} tallies[METRIC_SLOTS];
};

/* Running totals of one CPU. What they grow by during a run is the work of its callees. */
struct fentry_nest {
	__u64 depth; /* measured runs that are open */
	__u64 probes[METRIC_SLOTS];
	__s64 callees[METRIC_SLOTS];
	__u64 skipped; /* the context address of the latest run, if that is not measured */
	__u64 padding[4];
};
_Static_assert(sizeof(struct fentry_nest) == 192, "CPUs must not share a cache line");

/* What the reference iterator writes for each loaded program. */
struct prog_refs {
	__u32 id;
	__u32 refs;
};

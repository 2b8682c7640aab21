/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the hook of `method patch` shares with bpfprof. Every patched process can write all of the
 * shared memory, so neither side follows an offset or an index from there without bounding it.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "arg_abi.h"
#include "hook_abi.h"

/* A cookie has a function in its low bits. */
#define COOKIE_FUNC_BITS 22
#define MAX_FUNC ((1U << COOKIE_FUNC_BITS) - 1)
#define COOKIE_NO_FRAME (1U << COOKIE_FUNC_BITS) /* an entry of a function that is only counted */
#define COOKIE_EXIT_SHIFT 25 /* from here on, an exit has its bit in hook_func.reach */

/* Sums are in ticks of the processor's counter, with this many bits of fraction. */
#define TICK_FRACTION_BITS 8

enum hook_flag {
	HOOK_TIMES = 1 << 0,
	HOOK_SKIPS = 1 << 1, /* it times one call in hook_func.every */
	HOOK_WEIGHS = 1 << 2, /* which then stands for all of them, since `every` changes */
	HOOK_BY_RET = 1 << 3,
	HOOK_BY_ARG = 1 << 4,
	HOOK_BY_CALLER = 1 << 5,
	HOOK_TREE = 1 << 6,
	HOOK_TRACES = 1 << 7,
	HOOK_ABOVE_GAP = 1 << 8,
	HOOK_READS_CLOCK = HOOK_TIMES | HOOK_BY_CALLER,
};

/* Until bpfprof has set its `every`, a function is timed less and less often after so many calls.
 */
#define UNTHROTTLED_CALLS 4096

/* All places are offsets in the shared memory. */
struct hook_settings {
	__u64 ns_per_tick; /* with so much fraction that ns are the upper half of a product */
	__s64 above; /* in ns, or for a gap in ticks: a record needs more than this */
	__u32 flags;
	__s32 is_traced; /* all ones for COMMAND, whose faults the injector sees; or 0 */
	__u32 shared_size; /* a power of two */
	__u32 state_size;
	__u32 func_count;
	__u32 owners_at;
	__u32 chunks_at;
	__u32 chunk_count;
	__u32 cell_size;
	__u32 records_at;
	__u32 record_count; /* a power of two */
	__u32 record_size;
	__u32 arg_count;
};

/* The start of the hook's code. The trials are empty functions, for calibration. */
struct hook_header {
	struct hook_process process;
	struct hook_settings settings;
	__u32 stubs[HOOK_STUBS];
	__u32 plain_trial;
	__u32 counted_trial;
	__u32 timed_trial;
};

/* What the hook costs, in ticks with a fraction. bpfprof keeps it up to date. */
struct hook_costs {
	__u64 window; /* the part that lies between a call's two readings */
	__u64 timed_hit; /* half of what a timed call costs its caller */
	__u64 untimed_hit;
};

struct hook_func {
	__u64 reach; /* the bits of all its exits */
	__u32 every;
	__u8 arg_registers[ARG_SLOTS]; /* in the order of the calling convention */
	/* Threads change the rest with atomic instructions. */
	__u64 last_start; /* while tracing */
	__u64 uncounted; /* calls that are in no cell */
	__u64 table_full;
	__u64 no_exit;
	__u64 unsure_self; /* in ticks: the self time that may be of callees that did not end */
} __attribute__((aligned(64)));

/* The start of the shared memory. What different parties write is in different cache lines. */
struct hook_shared {
	struct hook_costs costs;
	__u32 next_chunk __attribute__((aligned(64))); /* all before it are taken */
	__u32 is_tree_partial;
	__u64 record_head __attribute__((aligned(64)));
	__u64 records_dropped;
	__u64 record_tail __attribute__((aligned(64)));
	struct hook_func funcs[];
};

/* A chunk belongs to one thread. It has cells from its start, and their buckets from its end. */
#define CHUNK_BYTES 4096

enum chunk_state {
	CHUNK_FREE,
	CHUNK_TAKEN,
	CHUNK_OWNED, /* the rest is filled in */
};

struct chunk_owner {
	__u32 state;
	__u32 cells;
	__u32 pid; /* this and the next are from hook_identity, or 0 */
	__u32 own_pid;
	__u32 tids[2]; /* in its own namespace: the process's first thread to be seen, and this one
			*/
	char comm[16];
};

enum cell_kind {
	CELL_WHOLE,
	CELL_RET,
	CELL_ARG,
	CELL_CALLER,
	CELL_NODE, /* of the call tree: its key is the place of its caller's, or 0 */
	CELL_KINDS,
};

#define BUCKET_BLOCKS (HIST_BUCKETS / HIST_STEPS)
#define BLOCK_BYTES (HIST_STEPS * sizeof(__u64))
/* Where calls are only counted, a cell ends here. */
#define SHORT_CELL_BYTES 32

/* One thread's calls of one function: all of them, or those with one key. */
struct hook_cell {
	__u32 func;
	__u16 kind;
	__u8 is_other; /* it has the calls whose keys found no room */
	__u8 has_untimed_callees;
	__s64 key;
	__u64 runs;
	__u32 countdown; /* to the next call that is timed */
	__u32 weight; /* of that call */

	__u64 count;
	__u64 raw;
	__s64 net; /* without the probes' cost */
	__s64 callees;
	__u64 min_ns;
	__u64 max_ns;
	__u64 extrapolated;
	__u64 untimed; /* calls that have ended */
	__u64 first_tick;
	__u32 rest; /* of the `weight` calls, those that follow the timed one */
	__u16 keys; /* the cells with keys that this thread has for the function */
	__u16 winners;
	__u32 blocks[BUCKET_BLOCKS]; /* the places of HIST_STEPS buckets each, or 0 */
};
_Static_assert(sizeof(struct hook_cell) == BLOCK_BYTES &&
		       offsetof(struct hook_cell, count) == SHORT_CELL_BYTES,
	       "cells and blocks are aligned to their sizes");

#define NO_CPU 0xffff

struct hook_record {
	__u64 number; /* written last: its place in the order of all records, plus 1 */
	__u64 start;
	__u64 end;
	__u64 gap;
	__u64 cost_ns;
	__u64 ret;
	__u32 func;
	__u32 chunk; /* one of its thread's */
	__u32 tid;
	__u16 cpu;
	__u16 has_ret;
	__u64 args[ARG_SLOTS]; /* as far as record_size goes */
	__u64 padding[2];
};

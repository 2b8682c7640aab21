/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the probes on user functions share with user space. Both sides compile this file. */
#pragma once

#include "arg_abi.h"
#include "branch_test.h"
#include "level_abi.h"
#include "span_overlap.h"
#include "store_abi.h"

#define CALL_SET_BITS 12
#define CALL_SLOTS (SLOT_WAYS << CALL_SET_BITS)
/* How many probed functions may follow each other in one frame, through tail calls. */
#define CALL_CHAIN 8

#define THREAD_LIMIT 32768
#define GOROUTINE_LIMIT 16384
#define FAMILY_LIMIT 65536

/*
 * What a hit costs its thread depends on how the kernel executes the probed instruction. The
 * first four kinds are those of enum insn_class; the next four add the kernel's return probe, and
 * the four after those are hits of an idle point. The last is a `ret` that the probe emulates.
 * The probes' tables have room for a power of two.
 */
#define HIT_RET 3
#define HIT_FAST 4
#define HIT_IDLE 8
#define HIT_EMULATED_RET 12
#define HIT_KINDS 13
#define HIT_SLOTS 16
/* The costs of hits are fixed-point numbers, since a rare event may cost far less than 1 a hit. */
#define COST_FRACTION_BITS 8

/* The functions of calibration: one for each kind of hit, and one that calls them. */
#define CALIBRATION_CALLER HIT_KINDS
#define CALIBRATION_FUNCS (HIT_KINDS + 1)

#define FILE_BITS 32

enum point_flag {
	POINT_ENTRY = 1 << 0, /* counts a call of `target` */
	POINT_OPENS = 1 << 1, /* and remembers it until its exit */
	POINT_FAST = 1 << 2, /* which the kernel's return probe reports */
	POINT_LOOPS = 1 << 3, /* the target also comes here by branching back */
	POINT_EXIT = 1 << 4, /* ends the calls of `group` that have this frame */
	POINT_RETURNS = 1 << 5, /* with their return value in its register */
	POINT_AGAIN = 1 << 6, /* may branch back to an entry of `group` */
	POINT_SHARED = 1 << 7, /* `group` has more than one function */
	POINT_GO = 1 << 8, /* frames are told apart by goroutine and depth */
	POINT_CONDITIONAL = 1 << 9, /* it is an exit only if its jump is taken */
	POINT_CROWDED = 1 << 10, /* many processes have a link of their own on it */
	POINT_GO_ASSEMBLY = 1 << 11, /* in a Go program, with or without its goroutine at hand */
	POINT_COUNTS_ONLY = 1 << 12, /* always idle, and probed only in bursts that count */
	POINT_EMULATE_RET =
		1 << 13, /* a `ret` that the probe may emulate, in place of the kernel */
	POINT_STARTS = 1 << 14, /* the `ret` is the first instruction of some function */
	POINT_SPAN = 1 << 15, /* its entry and exit are those of spans, and the exit comes first */
	POINT_RETURNED = 1 << 16, /* it stands for the kernel's return probe */
	POINT_ONE_FUNCTION = 1 << 17, /* its span runs between two lines of one function */
};

/* What a hit does besides being counted. Only `budget` takes a point out of the first. */
enum point_mode {
	POINT_LIVE,
	POINT_CLOSING, /* it ends calls, and begins none */
	POINT_IDLE,
};

/*
 * The compiler may copy a source line, as in inlining, and split each copy into parts. A hit of
 * another part of the copy that began a span does not begin it again.
 */
#define SPAN_PLACE(copy, part) ((copy) << 16 | (part))
#define SPAN_COPY(place) ((place) >> 16)

/* One probed instruction. Functions that have an exit in common, by a tail jump, form a group. */
struct point {
	__u64 reach; /* the bits of all the exits of `target`; for a span, its SPAN_PLACE() */
	__u32 target; /* whose entry it is, or else the function whose cost its hits are */
	__u32 group;
	__u32 flags;
	__u8 bit; /* of this exit, in the `reach` of the functions that it belongs to */
	__u8 hit_kind;
	__u16 file; /* below FILE_BITS; files beyond so many share a number */
	__u16 window; /* the kind of hit that falls into the target's own readings */
	__u16 baseline; /* the kind that its row takes off: a span's entries may differ */
	/* A call ends only in the epoch that it began in, which spans no time unprobed. */
	__u16 epoch;
	__u8 mode;
	__u8 owner; /* the generation of the link whose hits count, where several overlap */
	__u32 emulated_rets; /* those of its hits that the probe has emulated; it wraps round */
	struct branch_test test; /* of a POINT_CONDITIONAL */
	__u64 hits; /* whether or not they belonged to a call */
};
_Static_assert(sizeof(struct point) == 64, "both sides must agree");

/* A probe's cookie: its point, its link's generation, and the process it is for, or 0 for any. */
#define COOKIE_EMULATES_RET (1U << 23) /* the link may emulate a POINT_EMULATE_RET */
#define COOKIE_GENERATION_SHIFT 24
#define COOKIE_PID_SHIFT 32
/* In place of the process: any of the family. */
#define COOKIE_FAMILY 0xffffffffU
/* In the number of a handover: the untied link is the new one. */
#define HANDOVER_UNTIES 1

/* A thread of the family that was started, or has run a new program, under the probes' eyes. */
struct offspring {
	__u32 pid; /* 0 until it has run one of our programs */
	__u32 unmet_files; /* a bit for each file in which it has hit no probe since its exec */
};

/* One function. */
struct func_counts {
	__u64 runs;
	/* Under a budget. The first calls of a burst meet cold caches, and are not recorded. */
	__u64 ended;
	__u64 warm_until; /* the last of those, as a value of `runs` */
	__u64 warm_ups;
	__u64 no_exit; /* calls known to have been left some other way */
	__u64 table_full;
	__u64 unsure_self; /* of the first metric, in the calls in which a callee did not end */
	__u64 last_start_ns;
	__u64 last_end_ns;
	__u64 last_thread; /* the process and thread of the call that ended then */
	__u64 overlaps; /* calls that ended while another thread was still in its exit probe */
	struct span_evidence spans;
};

struct call {
	__u64 task; /* the thread that began it; 0 while the slot changes hands */
	__u64 thread_id;
	__u64 nest_id;
	__u64 reach; /* for a span, the depth of the stack at its entry */
	__u64 span_id;
	__u64 start_ns;
	__u64 gap_ns;
	__u32 target;
	__u32 tid;
	__u32 caller; /* for a span, the SPAN_PLACE() of its entry */
	__u16 valid;
	__u8 window;
	__u8 again;
	__u32 epoch;
	__u16 is_warm_up;
	__u16 baseline;
	__u64 missed_switches;
	__u64 open_before; /* the calls of its nest that had begun and not ended */
	struct run_keys keys;
	struct mark marks[METRIC_SLOTS]; /* the map holds only those in use */
};

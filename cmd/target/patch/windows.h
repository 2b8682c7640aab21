/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Chooses the windows: the runs of instructions that move, and make room for a jump. */
#pragma once

#include "target/patch/code_map.h"

#define X86_RED_ZONE 128
#define X86_JUMP_BYTES 5

struct moved_insn {
	struct insn insn;
	__u8 bytes[INSN_MAX_BYTES];
};

/* Where a point's stub is called: at its instruction, or past a landing pad, or at its first call.
 */
struct stub_call {
	__u64 address;
	size_t point;
	unsigned int pushed; /* bytes, since the point */
};

/* A call has a window to itself. */
struct window {
	__u64 start;
	__u64 end;
	__u64 relay; /* where the jump stands, if only a short jump to there fits; or 0 */
	bool no_jump; /* only moved branches lead to it */
	size_t first; /* in `insns` */
	size_t count;
	size_t trampoline; /* its offset among them */
	VEC(size_t) needs; /* the windows that branch into it, or that hold its relay */
};

/* All by address. */
struct windows {
	struct window *items;
	size_t count;
	size_t room;
	VEC(struct moved_insn) insns;
	VEC(struct stub_call) calls;
};

/* Sets the refusal of each point that it finds no window for. */
void windows_choose(struct code_map *map, struct patch_points *points, struct windows *windows);
/* The window that holds `address`, or NULL. */
struct window *windows_find(const struct windows *windows, __u64 address);
void windows_clear(struct windows *windows);

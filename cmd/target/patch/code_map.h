/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What is known of each byte of the functions that are to be patched: above all, what leads to it.
 */
#pragma once

#include "target/code/extents.h"
#include "target/patch/patch.h"

enum mark {
	MARK_WANTED = 1 << 0, /* in such a function, or in the padding after it */
	MARK_INSN = 1 << 1, /* an instruction that can run starts here */
	MARK_BRANCHED = 1 << 2, /* one of `branches` leads here */
	MARK_ENTERED = 1 << 3, /* something else may lead here */
	MARK_PINNED = 1 << 4, /* it must be neither moved nor overwritten */
	MARK_SPARE = 1 << 5, /* it never runs: padding, or moved and past the jump */
	MARK_MOVED = 1 << 6, /* in a window */
	MARK_JOINED = 1 << 7, /* an instruction of a window other than its first starts here */
};

struct branch {
	__u64 from;
	__u64 to;
};

struct mapped_function {
	struct extent *extent;
	const char *refusal;
	bool has_indirect; /* a jump through a register or memory */
	bool has_computed; /* and that to a sum */
	bool has_table;
	bool has_call;
	bool takes_start; /* its own address */
	bool takes_label;
};

struct table {
	__u64 address;
	struct mapped_function *user;
};

struct code_map {
	struct image *image;
	struct extents *extents;
	__u64 low; /* no wanted byte lies outside these two */
	__u64 high;
	__u8 *marks; /* by offset in the file */
	VEC(struct mapped_function) functions; /* by address */
	struct mapped_function unwanted; /* takes what is found out about any other */
	VEC(struct branch) branches; /* the direct ones to wanted bytes, by `to` */
	VEC(struct extent *) related; /* whose branches and tables are yet to be read */
	VEC(struct table) tables; /* the addresses that those take, which may be of tables */
	bool catches_faults; /* so no instruction that can fault may move; see signals.h */
};

/* Sets the refusal of each point whose function cannot be patched. False if the file is unreadable.
 */
bool code_map_init(struct code_map *map, struct extents *extents, struct patch_points *points);
void code_map_clear(struct code_map *map);

/* 0 outside the file's code. */
unsigned int code_map_at(const struct code_map *map, __u64 address);
/* Only wanted bytes take marks. */
void code_map_set(struct code_map *map, __u64 address, __u64 size, unsigned int marks);
void code_map_unset(struct code_map *map, __u64 address, __u64 size, unsigned int marks);
/* The index of the first branch that leads to `address` or past it. */
size_t code_map_first_branch(const struct code_map *map, __u64 address);
/* The address of a point's instruction, or 0. */
__u64 code_map_address(const struct code_map *map, __u64 offset);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where functions begin and end: by their symbols, or else by their unwind records. */
#pragma once

#include "target/elf/symbols.h"

struct region;

struct extent {
	__u64 start;
	__u64 end;
	const struct symbol *symbol; /* or NULL */
	struct region *region; /* its decoded code, once wanted; owned */

	/* For sharing.c. */
	bool selected; /* it holds a function that gets probes of its own */
	bool called; /* or other code takes its address */
	bool pointed_to; /* by data */
	bool shared; /* code that runs outside the calls of the selected functions jumps to it */
	bool jumped_to;

	bool related; /* for code_map.c: it is read, or is about to be */
};

struct extent_list {
	struct extent *items;
	size_t count;
	size_t room;
};

/* A jump, or running on without one, from one extent into another. */
struct jump {
	struct extent *from;
	struct extent *to;
};

struct extents {
	struct image *image;
	struct extent_list named;
	struct extent_list unwound; /* read at first need */
	bool unwound_read;
	bool pointers_scanned;
	bool code_scanned;
	bool sharing_spread;
	VEC(struct jump) jumps; /* once the code is scanned */
	VEC(const struct symbol *) suffixed; /* those with a `parent_length`, by name */
};

void extents_init(struct extents *extents, struct image *image, const struct symbols *symbols);
/* The function that holds `address`, or NULL. */
struct extent *extents_find(struct extents *extents, __u64 address);
void extents_clear(struct extents *extents);

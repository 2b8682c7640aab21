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
};

struct extent_list {
	struct extent *items;
	size_t count;
	size_t room;
};

struct extents {
	struct image *image;
	struct extent_list named;
	struct extent_list unwound; /* read at first need */
	bool unwound_read;
	VEC(const struct symbol *) cold_parts;
};

void extents_init(struct extents *extents, struct image *image, const struct symbols *symbols);
/* The function that holds `address`, or NULL. */
struct extent *extents_find(struct extents *extents, __u64 address);
void extents_clear(struct extents *extents);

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
	bool shared; /* it may run outside the calls of the selected functions */
	bool jumped_to;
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
	bool pointers_scanned;
	bool code_scanned;
	VEC(const struct symbol *) cold_parts;
};

void extents_init(struct extents *extents, struct image *image, const struct symbols *symbols);
/* The function that holds `address`, or NULL. */
struct extent *extents_find(struct extents *extents, __u64 address);
void extents_clear(struct extents *extents);

static inline bool extent_is_cold(const struct extent *extent)
{
	return extent->symbol && extent->symbol->cold;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where functions begin and end: by their symbols, or else by their unwind records. */
#pragma once

#include "target/elf/symbols.h"

/* Functions are aligned to a cache line at most. */
#define PADDING_MAX_BYTES 64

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
	bool shared; /* code that belongs to no known function jumps to it */
	bool scanned; /* so these are complete */
	unsigned int search; /* the last one that came by */
	VEC(struct extent *) jumpers; /* the others that jump to it, or run on into it */

	bool related; /* for code_map.c: it is read, or is about to be */
};

struct extent_list {
	struct extent *items;
	size_t count;
	size_t room;
};

struct extents {
	struct image *image;
	const struct symbols *symbols;
	struct extent_list named;
	struct extent_list unwound; /* read at first need */
	bool unwound_read;
	unsigned int scans; /* for sharing.c, as are the next two */
	unsigned int searches;
	bool unreadable;
	VEC(const struct symbol *) suffixed; /* those with a `parent_length` */
	bool suffixed_sorted;
};

void extents_init(struct extents *extents, struct image *image, const struct symbols *symbols);
/* The function that holds `address`, or NULL. */
struct extent *extents_find(struct extents *extents, __u64 address);
/*
 * Where a symbol with no size and no unwind record begins at `address`, takes it to end where the
 * next function begins. It moves the extents, so call it before keeping any.
 */
void extents_assume(struct extents *extents, __u64 address);
/* The function that only padding can separate from this one, or NULL. */
struct extent *extents_before(struct extents *extents, const struct extent *extent);
/* One by one, the symbols that add a suffix to `name`, as "f.cold" does to "f"; then NULL. */
const struct symbol *extents_suffixed(struct extents *extents, const char *name, size_t index);
void extents_clear(struct extents *extents);

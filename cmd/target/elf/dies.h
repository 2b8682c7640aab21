/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A walk over the entries of a DWARF unit, each before those below it. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

/* Entries that lie deeper are passed over. */
#define DIE_MAX_DEPTH 256

struct die_walk {
	Dwarf_Die path[DIE_MAX_DEPTH]; /* from the unit down to the current entry */
	int depth; /* of the current entry; 1 for a child of the unit */
	int root; /* the walk stays below the entry at this depth */
};

/* An attribute's number, which may be that of the entry's origin; 0 if it has none. */
Dwarf_Word die_number(Dwarf_Die *die, unsigned int name);
/* Its type, without typedefs and qualifiers. `type` may be `die`. */
bool die_type(Dwarf_Die *die, Dwarf_Die *type);

/* The unit's first child, or NULL. */
Dwarf_Die *die_walk_first(struct die_walk *walk, const Dwarf_Die *unit);
/* The next entry, or NULL. Without `descend`, those below the current one are passed over. */
Dwarf_Die *die_walk_next(struct die_walk *walk, bool descend);

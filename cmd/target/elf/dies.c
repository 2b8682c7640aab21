// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/dies.h"

#include <dwarf.h>

Dwarf_Die *die_walk_first(struct die_walk *walk, const Dwarf_Die *unit)
{
	walk->path[0] = *unit;
	walk->depth = 0;
	walk->root = 0;
	return die_walk_next(walk, true);
}

Dwarf_Die *die_walk_next(struct die_walk *walk, bool descend)
{
	Dwarf_Die *path = walk->path;

	if (descend && walk->depth + 1 < DIE_MAX_DEPTH &&
	    !dwarf_child(&path[walk->depth], &path[walk->depth + 1]))
		return &path[++walk->depth];
	for (; walk->depth > walk->root; walk->depth--) {
		if (!dwarf_siblingof(&path[walk->depth], &path[walk->depth]))
			return &path[walk->depth];
	}
	return NULL;
}

Dwarf_Word die_number(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number = 0;

	dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number);
	return number;
}

bool die_type(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
	       !dwarf_peel_type(type, type);
}

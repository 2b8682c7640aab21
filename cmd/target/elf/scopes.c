// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/scopes.h"

#include <dwarf.h>

static bool is_function(Dwarf_Die *die)
{
	return dwarf_tag(die) == DW_TAG_subprogram || dwarf_tag(die) == DW_TAG_inlined_subroutine;
}

/* Walks the tree in order. Once an entry has the address, it looks only below that one. */
static void search(Dwarf_Die *unit, __u64 address, bool everywhere, struct scopes *scopes)
{
	struct die_walk walk;

	for (Dwarf_Die *die = die_walk_first(&walk, unit); die;) {
		bool has_address = dwarf_haspc(die, address) > 0;

		if (has_address && is_function(die))
			scopes->functions[scopes->count++] = *die;
		if (has_address)
			walk.root = walk.depth;
		die = die_walk_next(&walk, has_address || everywhere ||
						   dwarf_tag(die) == DW_TAG_namespace);
	}
}

void scopes_find(Dwarf_Die *unit, __u64 address, struct scopes *scopes)
{
	scopes->count = 0;
	search(unit, address, false, scopes);
	/* Few functions lie inside a type or another function, and those are most of the tree. */
	if (!scopes->count)
		search(unit, address, true, scopes);
}

const char *scopes_call_site(Dwarf_Die *unit, Dwarf_Die *inlined, Dwarf_Word *line)
{
	Dwarf_Attribute attribute;
	Dwarf_Files *files;
	Dwarf_Word file;

	if (dwarf_formudata(dwarf_attr(inlined, DW_AT_call_file, &attribute), &file) ||
	    dwarf_formudata(dwarf_attr(inlined, DW_AT_call_line, &attribute), line) ||
	    dwarf_getsrcfiles(unit, &files, NULL))
		return NULL;
	return dwarf_filesrc(files, file, NULL, NULL);
}

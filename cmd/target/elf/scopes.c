// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/scopes.h"

#include <dwarf.h>
#include <stdbool.h>

static bool is_function(Dwarf_Die *die)
{
	return dwarf_tag(die) == DW_TAG_subprogram || dwarf_tag(die) == DW_TAG_inlined_subroutine;
}

/* Walks the tree in order. Once an entry has the address, it looks only below that one. */
static void walk(Dwarf_Die *unit, __u64 address, bool everywhere, struct scopes *scopes)
{
	Dwarf_Die path[SCOPES_DEPTH_MAX];
	int depth = dwarf_child(unit, &path[0]) ? -1 : 0;

	for (int top = 0; depth >= top;) {
		Dwarf_Die *die = &path[depth];
		bool has_address = dwarf_haspc(die, address) > 0;

		if (has_address && is_function(die))
			scopes->functions[scopes->count++] = *die;
		top = has_address ? depth + 1 : top;
		if ((has_address || everywhere || dwarf_tag(die) == DW_TAG_namespace) &&
		    depth + 1 < SCOPES_DEPTH_MAX && !dwarf_child(die, &path[depth + 1])) {
			depth++;
			continue;
		}
		while (depth >= top && dwarf_siblingof(&path[depth], &path[depth]))
			depth--;
	}
}

void scopes_find(Dwarf_Die *unit, __u64 address, struct scopes *scopes)
{
	scopes->count = 0;
	walk(unit, address, false, scopes);
	/* Few functions lie inside a type or another function, and those are most of the tree. */
	if (!scopes->count)
		walk(unit, address, true, scopes);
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

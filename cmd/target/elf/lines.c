// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/lines.h"

#include <dwarf.h>

#include "target/elf/debug_info.h"
#include "target/elf/demangler.h"
#include "target/elf/scopes.h"

static const char *location_of(struct names *names, const char *path, __u64 line)
{
	AUTO_FREE char *text = path && line ? xasprintf("%s:%llu", basename(path), line) : NULL;

	return text ? names_intern(names, text) : NULL;
}

/* With its namespace and class, where the compiler has recorded those. */
static const char *inlined_name(struct names *names, Dwarf_Die *inlined)
{
	char text[DEMANGLED_MAX];
	Dwarf_Attribute attribute;
	const char *linked =
		dwarf_formstring(dwarf_attr_integrate(inlined, DW_AT_linkage_name, &attribute));

	if (linked && demangle_name(linked, false, text))
		return names_intern(names, text);
	return names_intern(names, dwarf_diename(inlined) ?: "(inlined)");
}

void lines_add_frames(struct image *image, __u64 address, const char *function, struct names *names,
		      struct stack_frames *frames)
{
	struct scopes scopes = {};
	const char *source = NULL;
	Dwarf_Line *row;
	struct debug_unit unit;
	int line = 0;

	/* Without the tree, the line of an inlined function would pass for one of its caller. */
	if (debug_info_unit_at(image, address, "its frames have no lines or inlined functions",
			       &unit) &&
	    !unit.lacks_tree) {
		row = dwarf_getsrc_die(&unit.skeleton, address);
		if (row && !dwarf_lineno(row, &line))
			source = location_of(names, dwarf_linesrc(row, NULL, NULL), line);
		scopes_find(&unit.tree, address, &scopes);
	}
	while (scopes.count > 1) {
		Dwarf_Die *inlined = &scopes.functions[--scopes.count];
		Dwarf_Word call_line = 0;
		const char *path = scopes_call_site(&unit.skeleton, inlined, &call_line);

		*vec_push(frames) =
			(struct stack_frame){ inlined_name(names, inlined), source, false };
		source = location_of(names, path, call_line);
	}
	*vec_push(frames) = (struct stack_frame){ names_intern(names, function), source, false };
}

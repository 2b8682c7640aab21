// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/lines.h"

#include <dwarf.h>

#include "target/elf/demangler.h"
#include "target/elf/scopes.h"

static const char *location_of(struct names *names, const char *path, __u64 line)
{
	AUTO_FREE char *text = path && line ? xasprintf("%s:%llu", basename(path), line) : NULL;

	return text ? names_intern(names, text) : NULL;
}

/* clang writes no table of the units' addresses, which is all that libdw 0.188 looks at. */
static bool find_unit(struct image *image, __u64 address, Dwarf_Die *unit)
{
	Dwarf_Addr bias = 0;
	Dwarf *dwarf = dwfl_module_getdwarf(image->module, &bias);

	if (!dwarf || bias)
		return false;
	if (dwarf_addrdie(dwarf, address, unit))
		return true;
	for (Dwarf_CU *at = NULL; !dwarf_get_units(dwarf, at, &at, NULL, NULL, unit, NULL);) {
		if (unit->cu && dwarf_haspc(unit, address) > 0)
			return true;
	}
	return false;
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
	Dwarf_Die unit;
	int line = 0;

	if (find_unit(image, address, &unit)) {
		row = dwarf_getsrc_die(&unit, address);
		if (row && !dwarf_lineno(row, &line))
			source = location_of(names, dwarf_linesrc(row, NULL, NULL), line);
		scopes_find(&unit, address, &scopes);
	}
	while (scopes.count > 1) {
		Dwarf_Die *inlined = &scopes.functions[--scopes.count];
		Dwarf_Word call_line = 0;
		const char *path = scopes_call_site(&unit, inlined, &call_line);

		*vec_push(frames) =
			(struct stack_frame){ inlined_name(names, inlined), source, false };
		source = location_of(names, path, call_line);
	}
	*vec_push(frames) = (struct stack_frame){ names_intern(names, function), source, false };
}

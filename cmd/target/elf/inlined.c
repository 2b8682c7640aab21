// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/inlined.h"

#include <dwarf.h>

#include "target/elf/debug_info.h"
#include "target/elf/dies.h"

/* This much debug information takes about 0.2 s to read, which is what a note is worth. */
#define READ_MAX_BYTES (12 << 20)
/* libdw inflates every compressed section first, so larger ones are left alone. */
#define INFLATE_MAX_BYTES (48 << 20)

static struct origin origin_of(Dwarf_Die *die)
{
	struct origin origin = { 0 };
	Dwarf_Attribute name;

	if (dwarf_attr_integrate(die, DW_AT_linkage_name, &name) ||
	    dwarf_attr_integrate(die, DW_AT_name, &name))
		origin.name = dwarf_formstring(&name);
	dwarf_decl_line(die, &origin.line);
	return origin;
}

static void add_body(struct inlined *inlined, Dwarf_Die *die)
{
	struct origin origin = origin_of(die);
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;

	/* The first range is the hot part. */
	if (origin.name && dwarf_ranges(die, 0, &base, &start, &end) > 0) {
		origin.address = start;
		*vec_push(&inlined->bodies) = origin;
	}
}

/* Notes what the entry says, and returns whether there can be code below it. */
static bool read_entry(struct inlined *inlined, Dwarf_Die *die)
{
	struct origin origin;

	switch (dwarf_tag(die)) {
	case DW_TAG_subprogram:
		if (!dwarf_hasattr(die, DW_AT_low_pc) && !dwarf_hasattr(die, DW_AT_ranges))
			return false;
		add_body(inlined, die);
		return true;
	case DW_TAG_inlined_subroutine:
		origin = origin_of(die);
		if (origin.name)
			*vec_push(&inlined->copies) = origin;
		return true;
	case DW_TAG_lexical_block:
	case DW_TAG_namespace:
		return true;
	case DW_TAG_structure_type:
	case DW_TAG_enumeration_type:
	case DW_TAG_union_type:
		/* Only Rust defines methods within their type. */
		return dwarf_hasattr(die, DW_AT_alignment);
	default:
		return false;
	}
}

static void read_unit(struct inlined *inlined, Dwarf_Die *unit)
{
	struct die_walk walk;

	for (Dwarf_Die *die = die_walk_first(&walk, unit); die;)
		die = die_walk_next(&walk, read_entry(inlined, die));
}

static bool holds_any(Dwarf_Die *unit, const __u64 *addresses, size_t count)
{
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;

	for (ptrdiff_t at = 0; (at = dwarf_ranges(unit, at, &base, &start, &end)) > 0;) {
		size_t low = lower_bound(i, count, addresses[i] < start);

		if (low < count && addresses[low] < end)
			return true;
	}
	return false;
}

/* The size of the debug information, or 0 if it is not worth opening. */
static size_t info_size(struct image *image)
{
	GElf_Shdr header;
	Elf_Scn *section = image_section(debug_info_elf(image), ".debug_info", &header);
	GElf_Chdr packed;

	if (!section)
		return 1; /* libdwfl may yet find some */
	if (!(header.sh_flags & SHF_COMPRESSED))
		return header.sh_size;
	return gelf_getchdr(section, &packed) && packed.ch_size <= INFLATE_MAX_BYTES
		       ? packed.ch_size
		       : 0;
}

static int compare_functions(const void *a, const void *b)
{
	const struct origin *left = a;
	const struct origin *right = b;

	return strcmp(left->name, right->name) ?: COMPARE(left->line, right->line);
}

static int compare_addresses(const void *a, const void *b)
{
	const struct origin *left = a;
	const struct origin *right = b;

	return COMPARE(left->address, right->address);
}

static size_t unit_size(Dwarf_Die *unit)
{
	Dwarf_Off start = dwarf_dieoffset(unit) - dwarf_cuoffset(unit);
	Dwarf_Off next = start;

	dwarf_nextcu(dwarf_cu_getdwarf(unit->cu), start, &next, NULL, NULL, NULL, NULL);
	return next - start;
}

void inlined_read(struct image *image, const __u64 *addresses, size_t count,
		  struct inlined *inlined)
{
	static const char loss[] = "inlined calls get no note";
	size_t size = info_size(image);
	Dwarf *dwarf = size ? debug_info_open(image, loss) : NULL;
	size_t read = 0;

	*inlined = (struct inlined){ 0 };
	/* The size leaves out split units, so those that hold the addresses go first. */
	for (int others = 0; dwarf && others <= (size <= READ_MAX_BYTES); others++) {
		Dwarf_Die skeleton;

		for (Dwarf_CU *at = NULL;
		     read < READ_MAX_BYTES &&
		     !dwarf_get_units(dwarf, at, &at, NULL, NULL, &skeleton, NULL);) {
			struct debug_unit unit;

			if (!skeleton.cu || holds_any(&skeleton, addresses, count) == others)
				continue;
			unit = debug_info_unit(image, &skeleton, loss);
			read_unit(inlined, &unit.tree);
			read += unit_size(&unit.tree);
		}
	}
	vec_sort(&inlined->copies, compare_functions);
	vec_sort(&inlined->bodies, compare_addresses);
}

size_t inlined_copies(const struct inlined *inlined, __u64 address)
{
	const struct origin wanted = { .address = address };
	const struct origin *body = vec_find_first(&inlined->bodies, &wanted, compare_addresses);

	if (!body)
		return 0;
	return vec_lower_bound(copy, &inlined->copies, compare_functions(copy, body) <= 0) -
	       vec_lower_bound(copy, &inlined->copies, compare_functions(copy, body) < 0);
}

bool inlined_has_name(const struct inlined *inlined, const char *name)
{
	vec_for(copy, &inlined->copies) {
		if (!strcmp(copy->name, name))
			return true;
	}
	return false;
}

void inlined_clear(struct inlined *inlined)
{
	vec_free(&inlined->copies);
	vec_free(&inlined->bodies);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/dwarf_types.h"

#include <dwarf.h>

#include "base/text.h"
#include "target/elf/dies.h"

static bool is_struct(Dwarf_Die *die)
{
	int tag = dwarf_tag(die);

	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

static Dwarf_Die *next_type(struct die_walk *walk)
{
	Dwarf_Die *die = &walk->path[walk->depth];

	return die_walk_next(walk, dwarf_tag(die) == DW_TAG_namespace || is_struct(die));
}

/* With the namespaces and classes around it. The caller frees it. */
static char *whole_name(struct die_walk *walk)
{
	char *name = NULL;

	for (int i = 1; i <= walk->depth; i++)
		text_append(&name, "::", dwarf_diename(&walk->path[i]) ?: "");
	return name;
}

/*
 * A unit may only declare a structure that another defines. C lets units give one name to different
 * structures, so definitions that differ in size are all refused.
 */
static bool find_definition(Dwarf_Die *declared, Dwarf_Die *found)
{
	const char *name = dwarf_diename(declared);
	AUTO_FREE char *wanted = NULL;
	struct die_walk walk;
	Dwarf_Die unit, *die;
	Dwarf_CU *cu = NULL;

	*found = (Dwarf_Die){};
	if (!name || !dwarf_diecu(declared, &unit, NULL, NULL))
		return false;
	for (die = die_walk_first(&walk, &unit); die && die->addr != declared->addr;)
		die = next_type(&walk);
	wanted = die ? whole_name(&walk) : xstrdup(name);
	while (!dwarf_get_units(dwarf_cu_getdwarf(declared->cu), cu, &cu, NULL, NULL, &unit,
				NULL)) {
		for (die = die_walk_first(&walk, &unit); die; die = next_type(&walk)) {
			AUTO_FREE char *whole = NULL;

			if (!is_struct(die) || dwarf_hasattr(die, DW_AT_declaration) ||
			    strcmp(dwarf_diename(die) ?: "", name) != 0)
				continue;
			whole = whole_name(&walk);
			if (strcmp(whole ?: "", wanted ?: "") != 0)
				continue;
			if (found->addr && dwarf_bytesize(found) != dwarf_bytesize(die))
				return false;
			*found = *die;
		}
	}
	return found->addr;
}

static struct source_type read_target(const struct source_type *type)
{
	Dwarf_Die die = type->die;

	return dwarf_type_of(&die);
}

/* False where only the running program knows it, as for a virtual base class. */
static bool read_offset(Dwarf_Die *die, struct source_member *member)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *ops;
	size_t count;

	member->bits = die_number(die, DW_AT_bit_size);
	member->bit_offset = die_number(die, DW_AT_data_bit_offset);
	/* libdw turns a plain number into this expression. */
	if (dwarf_attr(die, DW_AT_data_member_location, &attribute)) {
		if (dwarf_getlocation(&attribute, &ops, &count) || count != 1 ||
		    ops->atom != DW_OP_plus_uconst)
			return false;
		member->bit_offset += 8 * ops->number;
	}
	/* Before DWARF 5, a bit field is counted from the top of its word. */
	if (dwarf_hasattr(die, DW_AT_bit_offset))
		member->bit_offset += 8 * (die_number(die, DW_AT_byte_size) ?: member->type.size) -
				      die_number(die, DW_AT_bit_offset) - member->bits;
	return true;
}

static void read_members(const struct source_type *type, struct source_members *members)
{
	Dwarf_Die outer = type->die;
	Dwarf_Die declared = type->die;
	struct die_walk walk;

	if (dwarf_hasattr(&declared, DW_AT_declaration) && !find_definition(&declared, &outer))
		return;
	for (Dwarf_Die *die = die_walk_first(&walk, &outer); die;
	     die = die_walk_next(&walk, false)) {
		struct source_member member = { .name = dwarf_diename(die) };

		if ((dwarf_tag(die) != DW_TAG_member && dwarf_tag(die) != DW_TAG_inheritance) ||
		    dwarf_hasattr(die, DW_AT_declaration))
			continue;
		member.type = dwarf_type_of(die);
		if (read_offset(die, &member))
			*vec_push(members) = member;
	}
}

struct source_type dwarf_type_of(Dwarf_Die *die)
{
	static const struct type_reader reader = { read_target, read_members };
	struct source_type type = { .reader = &reader };
	Dwarf_Attribute attribute;
	Dwarf_Word encoding, size;

	if (!die_type(die, &type.die))
		return type;
	/* It stands for a type in a unit of its own. */
	if (dwarf_attr(&type.die, DW_AT_signature, &attribute))
		dwarf_formref_die(&attribute, &type.die);
	if (dwarf_tag(&type.die) == DW_TAG_enumeration_type && !die_type(&type.die, &type.die))
		return type;
	type.name = dwarf_diename(&type.die);
	type.size = dwarf_aggregate_size(&type.die, &size) ? 0 : size;
	encoding = die_number(&type.die, DW_AT_encoding);
	switch (dwarf_tag(&type.die)) {
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		type.kind = TYPE_POINTER;
		type.size = sizeof(__u64);
		type.is_reference =
			dwarf_tag(&type.die) != DW_TAG_pointer_type || *(type.name ?: "") == '&';
		break;
	case DW_TAG_array_type:
		type.kind = TYPE_ARRAY;
		break;
	case DW_TAG_base_type:
		type.is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
		if (encoding != DW_ATE_float && encoding != DW_ATE_complex_float &&
		    encoding != DW_ATE_decimal_float)
			type.kind = TYPE_INTEGER;
		break;
	default:
		type.kind = is_struct(&type.die) ? TYPE_STRUCT : TYPE_OTHER;
	}
	return type;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/prototype.h"

#include <dwarf.h>

#include "target/code/registers.h"
#include "target/elf/debug_info.h"
#include "target/elf/dwarf_types.h"
#include "target/elf/scopes.h"

/* Further ones go on the stack, between the integers there. */
#define FLOAT_REGISTERS 8

enum passing {
	PASSED_OTHERWISE,
	PASSED_AS_INTEGER,
	PASSED_AS_FLOAT,
	PASSED_WITH_LENGTH,
};

/* How a parameter, or a function's result, is passed. */
static enum passing passing_of(Dwarf_Die *die, struct prototype_arg *arg)
{
	struct source_type type = dwarf_type_of(die);

	*arg = (struct prototype_arg){ .size = sizeof(__u64) };
	/* rustc describes a reference to a string, a slice or a trait as a pair. */
	if (type.kind == TYPE_STRUCT && *(type.name ?: "") == '&')
		return PASSED_WITH_LENGTH;
	if (type.size > sizeof(__u64) || __builtin_popcountll(type.size) != 1)
		return PASSED_OTHERWISE;
	if (type.kind == TYPE_OTHER && die_number(&type.die, DW_AT_encoding) == DW_ATE_float)
		return PASSED_AS_FLOAT;
	if (type.kind != TYPE_INTEGER && type.kind != TYPE_POINTER)
		return PASSED_OTHERWISE;
	*arg = (struct prototype_arg){ .size = type.size, .is_signed = type.is_signed };
	return PASSED_AS_INTEGER;
}

/*
 * On x86-64 a structure may be returned through a pointer, which is then the first argument. It is
 * if two registers cannot hold it. A smaller one is not in C, and may be in C++ and Rust.
 */
static void add_result_pointer(Dwarf_Die *function, struct prototype *prototype)
{
	struct source_type type = dwarf_type_of(function);
	struct prototype_arg unused;

	if (!PUSHED_BY_CALL || !dwarf_hasattr_integrate(function, DW_AT_type) ||
	    passing_of(function, &unused) != PASSED_OTHERWISE)
		return;
	if (type.kind == TYPE_STRUCT && type.size > 2 * sizeof(__u64))
		prototype->args[prototype->count++] =
			(struct prototype_arg){ .size = sizeof(__u64) };
	else
		prototype->is_complete = dwarf_hasattr_integrate(function, DW_AT_prototyped);
}

static void add_arg(struct prototype *prototype, struct prototype_arg arg)
{
	prototype->is_complete &= prototype->count < PROTOTYPE_MAX_ARGS;
	if (prototype->is_complete)
		prototype->args[prototype->count++] = arg;
}

static void read_parameters(Dwarf_Die *function, struct prototype *prototype)
{
	struct die_walk walk;
	int floats = 0;
	int listed = 0;

	prototype->is_complete = true;
	add_result_pointer(function, prototype);
	for (Dwarf_Die *die = die_walk_first(&walk, function); die;
	     die = die_walk_next(&walk, false)) {
		struct prototype_arg arg;
		enum passing passing;

		if (dwarf_tag(die) == DW_TAG_unspecified_parameters ||
		    dwarf_tag(die) == DW_TAG_GNU_formal_parameter_pack)
			prototype->is_complete = false;
		if (dwarf_tag(die) != DW_TAG_formal_parameter)
			continue;
		passing = passing_of(die, &arg);
		arg.has_length = passing == PASSED_WITH_LENGTH;
		prototype->has_lengths |= arg.has_length;
		floats += passing == PASSED_AS_FLOAT;
		/* After `this`, gcc lists hidden ones that only some forms of a constructor take.
		 */
		if (passing == PASSED_OTHERWISE || floats > FLOAT_REGISTERS ||
		    (listed && dwarf_hasattr_integrate(die, DW_AT_artificial)))
			prototype->is_complete = false;
		arg.parameter = ++listed;
		if (passing != PASSED_AS_FLOAT)
			add_arg(prototype, arg);
		if (arg.has_length)
			add_arg(prototype, (struct prototype_arg){ .size = sizeof(__u64),
								   .parameter = listed });
	}
	/* With -g1, no function lists any. */
	prototype->is_complete &= listed > 0;
}

/*
 * LLVM takes unused and constant parameters from a local function, and keeps its name. Those have
 * no location then, and the later ones move up.
 */
static size_t first_lost_arg(Dwarf_Die *function)
{
	struct die_walk walk;
	size_t number = 1;

	if (dwarf_hasattr_integrate(function, DW_AT_external))
		return 0;
	for (Dwarf_Die *die = die_walk_first(&walk, function); die;
	     die = die_walk_next(&walk, false)) {
		struct prototype_arg unused;
		enum passing passing = passing_of(die, &unused);

		if (dwarf_tag(die) != DW_TAG_formal_parameter || passing == PASSED_AS_FLOAT)
			continue;
		if (!dwarf_hasattr(die, DW_AT_location))
			return number;
		number += 1 + (passing == PASSED_WITH_LENGTH);
	}
	return 0;
}

/* In these languages, DWARF gives a parameter its own type although its address is passed. */
static bool hides_references(Dwarf_Die *function)
{
	Dwarf_Die unit;

	switch (dwarf_srclang(dwarf_diecu(function, &unit, NULL, NULL))) {
	case DW_LANG_Ada83:
	case DW_LANG_Ada95:
	case DW_LANG_D:
	case DW_LANG_Fortran77:
	case DW_LANG_Fortran90:
	case DW_LANG_Fortran95:
	case DW_LANG_Fortran03:
	case DW_LANG_Fortran08:
	case DW_LANG_Modula2:
	case DW_LANG_Pascal83:
		return true;
	default:
		return false;
	}
}

struct prototype prototype_read(struct image *image, __u64 address)
{
	struct prototype prototype = {};
	Dwarf_Attribute attribute;
	struct debug_unit unit;
	struct scopes scopes;

	if (!debug_info_unit_at(image, address, "arguments have no known types", &unit))
		return prototype;
	scopes_find(&unit.tree, address, &scopes);
	if (!scopes.count)
		return prototype;
	prototype.function = prototype.origin = scopes.functions[0];
	if (dwarf_attr(&prototype.function, DW_AT_abstract_origin, &attribute))
		dwarf_formref_die(&attribute, &prototype.origin);
	if (!hides_references(&prototype.origin))
		read_parameters(&prototype.origin, &prototype);
	prototype.first_lost = first_lost_arg(&prototype.function);
	return prototype;
}

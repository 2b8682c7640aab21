// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/prototype.h"

#include <dwarf.h>

#include "target/code/registers.h"
#include "target/elf/debug_info.h"
#include "target/elf/scopes.h"

/* Further ones go on the stack, between the integers there. */
#define FLOAT_REGISTERS 8

enum passing {
	PASSED_OTHERWISE,
	PASSED_AS_INTEGER,
	PASSED_AS_FLOAT,
	PASSED_WITH_LENGTH,
};

static Dwarf_Word number_of(Dwarf_Die *die, unsigned int name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word number = 0;

	dwarf_formudata(dwarf_attr_integrate(die, name, &attribute), &number);
	return number;
}

/* Without typedefs and qualifiers. */
static bool type_of(Dwarf_Die *die, Dwarf_Die *type)
{
	Dwarf_Attribute attribute;

	return dwarf_formref_die(dwarf_attr_integrate(die, DW_AT_type, &attribute), type) &&
	       !dwarf_peel_type(type, type);
}

/* How a parameter, or a function's result, is passed. */
static enum passing passing_of(Dwarf_Die *die, struct prototype_arg *arg)
{
	Dwarf_Word encoding;
	Dwarf_Die type;
	int size;

	*arg = (struct prototype_arg){ .size = sizeof(__u64) };
	if (!type_of(die, &type) ||
	    (dwarf_tag(&type) == DW_TAG_enumeration_type && !type_of(&type, &type)))
		return PASSED_OTHERWISE;
	size = dwarf_bytesize(&type);
	switch (dwarf_tag(&type)) {
	case DW_TAG_pointer_type:
	case DW_TAG_reference_type:
	case DW_TAG_rvalue_reference_type:
		return PASSED_AS_INTEGER;
	case DW_TAG_structure_type:
		/* rustc describes a reference to a string, a slice or a trait as a pair. */
		return *(dwarf_diename(&type) ?: "") == '&' ? PASSED_WITH_LENGTH : PASSED_OTHERWISE;
	case DW_TAG_base_type:
		encoding = number_of(&type, DW_AT_encoding);
		if (size > (int)sizeof(__u64) || __builtin_popcount(size) != 1 ||
		    encoding == DW_ATE_complex_float || encoding == DW_ATE_decimal_float)
			return PASSED_OTHERWISE;
		arg->size = size;
		arg->is_signed = encoding == DW_ATE_signed || encoding == DW_ATE_signed_char;
		return encoding == DW_ATE_float ? PASSED_AS_FLOAT : PASSED_AS_INTEGER;
	default:
		return PASSED_OTHERWISE;
	}
}

/* On x86-64 a structure may be returned through a pointer, which is then the first argument. */
static bool may_have_result_pointer(Dwarf_Die *function)
{
	struct prototype_arg unused;

	return PUSHED_BY_CALL && dwarf_hasattr_integrate(function, DW_AT_type) &&
	       passing_of(function, &unused) == PASSED_OTHERWISE;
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

	prototype->is_complete = !may_have_result_pointer(function);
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
		    (prototype->count && dwarf_hasattr_integrate(die, DW_AT_artificial)))
			prototype->is_complete = false;
		if (passing != PASSED_AS_FLOAT)
			add_arg(prototype, arg);
		if (arg.has_length)
			add_arg(prototype, (struct prototype_arg){ .size = sizeof(__u64) });
	}
	/* With -g1, no function lists any. */
	prototype->is_complete &= prototype->count || floats;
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

struct prototype prototype_read(struct image *image, __u64 address)
{
	struct prototype prototype = {};
	Dwarf_Attribute attribute;
	struct debug_unit unit;
	struct scopes scopes;
	Dwarf_Die function;

	if (!debug_info_unit_at(image, address, "arguments have no known types", &unit))
		return prototype;
	scopes_find(&unit.tree, address, &scopes);
	if (!scopes.count)
		return prototype;
	/* A function that is also inlined has all its parameters, in order, only in its origin. */
	if (!dwarf_formref_die(dwarf_attr(scopes.functions, DW_AT_abstract_origin, &attribute),
			       &function))
		function = scopes.functions[0];
	read_parameters(&function, &prototype);
	prototype.first_lost = first_lost_arg(scopes.functions);
	return prototype;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/parameters.h"

#include <dwarf.h>

#include "target/elf/dwarf_types.h"

struct entry {
	struct prototype *prototype;
	__u64 address;
	enum convention convention;
};

/*
 * gcc gives the place on entry an empty range if the source assigns to the parameter before the
 * first instruction, and libdw's search by address passes over that.
 */
static size_t location_at(Dwarf_Die *die, unsigned int name, __u64 address, Dwarf_Op **ops)
{
	Dwarf_Addr base, start, end;
	Dwarf_Attribute attribute;
	ptrdiff_t next = 0;
	size_t count;

	if (!dwarf_attr(die, name, &attribute))
		return 0;
	while ((next = dwarf_getlocations(&attribute, next, &base, &start, &end, ops, &count)) >
	       0) {
		if (start == address || (start < address && address < end))
			return count;
	}
	return 0;
}

/*
 * A location may be one that holds only after the prologue. So only those count in which the
 * caller can have left the value. Go also keeps room there for what it passes in registers.
 */
static struct arg_place place_of_op(const struct entry *entry, const Dwarf_Op *op)
{
	struct arg_place place = { .source = ARG_NOWHERE };
	Dwarf_Op *base;

	if (op->atom >= DW_OP_reg0 && op->atom <= DW_OP_reg31)
		return arg_place_in_register(entry->convention, op->atom - DW_OP_reg0);
	if (entry->convention == CONVENTION_GO || entry->convention == CONVENTION_GO_STACK)
		return place;
	if (op->atom == DW_OP_fbreg && (__s64)op->number >= 0 &&
	    location_at(&entry->prototype->function, DW_AT_frame_base, entry->address, &base) ==
		    1 &&
	    base->atom == DW_OP_call_frame_cfa)
		return arg_place_on_stack(op->number);
	if (op->atom >= DW_OP_breg0 && op->atom <= DW_OP_breg31)
		place = arg_place_in_register(entry->convention, op->atom - DW_OP_breg0);
	place.source = place.source ? ARG_IN_MEMORY : ARG_NOWHERE;
	place.offset = (__s64)op->number;
	return place;
}

static void add_piece(struct parameter *parameter, __u64 offset, __u64 size, struct arg_place place)
{
	if (place.source && parameter->piece_count < PARAMETER_PIECES)
		parameter->pieces[parameter->piece_count++] =
			(struct value_piece){ offset, size, place };
}

static void place_by_location(const struct entry *entry, Dwarf_Die *die,
			      struct parameter *parameter)
{
	Dwarf_Op *ops;
	size_t count = location_at(die, DW_AT_location, entry->address, &ops);
	size_t first = 0;
	__u64 offset = 0;

	if (count == 1 && ops->atom != DW_OP_piece)
		add_piece(parameter, 0, parameter->type.size, place_of_op(entry, ops));
	for (size_t i = 0; i < count && ops[i].atom != DW_OP_bit_piece; i++) {
		if (ops[i].atom != DW_OP_piece)
			continue;
		if (i == first + 1)
			add_piece(parameter, offset, ops[i].number,
				  place_of_op(entry, &ops[first]));
		offset += ops[i].number;
		first = i + 1;
	}
	/* Go leaves out the pieces for padding, which would shift those after them. */
	if (entry->convention == CONVENTION_GO && offset && offset != parameter->type.size)
		parameter->piece_count = 0;
}

static void place_by_convention(const struct prototype *prototype, int number,
				struct parameter *parameter)
{
	for (size_t slot = 0; slot < prototype->count; slot++) {
		if (prototype->args[slot].parameter == number)
			add_piece(parameter, parameter->piece_count * sizeof(__u64), sizeof(__u64),
				  arg_place_of_slot(slot));
	}
}

/* The entry with the location of a parameter that the function's origin lists. */
static Dwarf_Die instance_of(struct prototype *prototype, Dwarf_Die *listed)
{
	struct die_walk walk;

	for (Dwarf_Die *die = die_walk_first(&walk, &prototype->function); die;
	     die = die_walk_next(&walk, false)) {
		Dwarf_Attribute attribute;
		Dwarf_Die origin;

		if (dwarf_formref_die(dwarf_attr(die, DW_AT_abstract_origin, &attribute),
				      &origin) &&
		    origin.addr == listed->addr)
			return *die;
	}
	return *listed;
}

/* Go lists its results too, and the dictionary of a generic function. */
static bool is_in_source(Dwarf_Die *die)
{
	Dwarf_Attribute attribute;
	bool is_result = false;

	dwarf_formflag(dwarf_attr_integrate(die, DW_AT_variable_parameter, &attribute), &is_result);
	return !is_result && *(dwarf_diename(die) ?: "") != '.';
}

/* gcc does not mark an ms_abi function, but its first parameters are where that convention has
 * them. */
static bool is_placed_by_microsoft(const struct entry *entry, Dwarf_Die *die, int number)
{
	static const int registers[] = { DW_OP_reg2, DW_OP_reg1 };
	Dwarf_Op *op;

	if (location_at(die, DW_AT_location, entry->address, &op) != 1)
		return false;
	if (op->atom == DW_OP_fbreg)
		return place_of_op(entry, op).source && op->number == (number - 1) * sizeof(__u64);
	return op->atom == registers[number - 1];
}

bool parameters_are_foreign(struct prototype *prototype, __u64 address)
{
	const struct entry entry = { prototype, address, CONVENTION_C };
	struct die_walk walk;
	__u64 marked;
	int number = 0;

	if (!prototype->function.addr)
		return false;
	marked = die_number(&prototype->function, DW_AT_calling_convention);
	if (marked || prototype->first_lost)
		return marked >= DW_CC_lo_user;
	for (Dwarf_Die *die = die_walk_first(&walk, &prototype->origin);
	     PUSHED_BY_CALL && die && number < 2; die = die_walk_next(&walk, false)) {
		Dwarf_Die instance;

		if (dwarf_tag(die) != DW_TAG_formal_parameter)
			continue;
		instance = instance_of(prototype, die);
		if ((size_t)number >= prototype->count ||
		    prototype->args[number].parameter != number + 1)
			return false;
		if (is_placed_by_microsoft(&entry, &instance, ++number))
			return true;
	}
	return false;
}

struct parameters parameters_read(struct prototype *prototype, __u64 address,
				  enum convention convention, bool is_clone)
{
	const struct entry entry = { prototype, address, convention };
	/* LLVM marks a function whose arguments it has changed. */
	bool keeps_convention =
		(convention == CONVENTION_C || convention == CONVENTION_RUST) && !is_clone &&
		!prototype->first_lost && prototype->function.addr &&
		die_number(&prototype->function, DW_AT_calling_convention) != DW_CC_nocall;
	struct parameters parameters = {};
	struct die_walk walk;
	int number = 0;

	for (Dwarf_Die *die = prototype->function.addr ? die_walk_first(&walk, &prototype->origin)
						       : NULL;
	     die; die = die_walk_next(&walk, false)) {
		struct parameter *parameter;
		Dwarf_Die instance;

		if (dwarf_tag(die) != DW_TAG_formal_parameter || !is_in_source(die))
			continue;
		number++;
		instance = instance_of(prototype, die);
		parameter = vec_push(&parameters);
		parameter->name = dwarf_diename(&instance);
		parameter->type = dwarf_type_of(&instance);
		/* A compiler is free to pass the arguments of a local function as it likes. */
		if (keeps_convention && convention == CONVENTION_C &&
		    dwarf_hasattr_integrate(&prototype->function, DW_AT_external))
			place_by_convention(prototype, number, parameter);
		if (!parameter->piece_count)
			place_by_location(&entry, &instance, parameter);
		if (!parameter->piece_count && keeps_convention)
			place_by_convention(prototype, number, parameter);
	}
	return parameters;
}

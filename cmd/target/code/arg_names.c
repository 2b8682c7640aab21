// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/arg_names.h"

#include <errno.h>
#include <fnmatch.h>
#include <sys/param.h>

#include "base/text.h"
#include "cli/grammar.h"
#include "target/code/arg_places.h"

/* Of structures inside one another, and of pointers to pointers. Damaged types can have cycles. */
#define MAX_NESTING 16
#define MAX_MEMBERS 65536

/* Part of a parameter, or of what a pointer has led to. */
struct cursor {
	struct parameter whole;
	struct source_member part;
};

static void members_clear(struct source_members *members)
{
	vec_free(members);
}

/*
 * Those of base classes and anonymous members follow, so a name that hides another comes first.
 * With `all_levels`, so do those of every structure inside.
 */
static struct source_members members_of(const struct source_member *outer, bool all_levels)
{
	struct source_members members = {};

	*vec_push(&members) = (struct source_member){ NULL, outer->type, outer->bit_offset, 0 };
	for (size_t i = 0; i < members.count && members.count < MAX_MEMBERS; i++) {
		struct source_member member = members.items[i];
		size_t first = members.count;

		if (member.type.kind == TYPE_STRUCT && (all_levels || !member.name))
			member.type.reader->members(&member.type, &members);
		while (first < members.count)
			members.items[first++].bit_offset += member.bit_offset;
	}
	return members;
}

/* Where the bits are that a number or a pointer takes, or where an array begins. */
static struct arg_place place_of(const struct parameter *whole, const struct source_member *part)
{
	__u64 bits = part->type.kind == TYPE_ARRAY ? 8 : part->bits ?: 8 * part->type.size;

	for (size_t i = 0; i < whole->piece_count; i++) {
		const struct value_piece *piece = &whole->pieces[i];
		__u64 at = part->bit_offset - 8 * piece->offset;
		struct arg_place place = piece->place;

		if (part->bit_offset < 8 * piece->offset || at + bits > 8 * piece->size)
			continue;
		if (place.source == ARG_IN_MEMORY && place.step_count)
			place.steps[place.step_count - 1] += (__s32)(at / 8);
		else if (place.source == ARG_IN_MEMORY)
			place.offset += (__s64)(at / 8);
		if (place.source == ARG_IN_MEMORY)
			at %= 8;
		if (!bits || bits > 64 || at + bits > 64)
			break;
		place.size = howmany(at + bits, 8);
		place.low_bits = at;
		place.high_bits = 8 * place.size - at - bits;
		place.is_signed = part->type.is_signed;
		return place;
	}
	return (struct arg_place){ .source = ARG_NOWHERE };
}

/* Moves from a pointer to what it points at. Returns why it cannot, or NULL. */
static char *follow(struct cursor *cursor)
{
	struct arg_place place = place_of(&cursor->whole, &cursor->part);
	struct source_type type = cursor->part.type.reader->target(&cursor->part.type);

	if (place.source == ARG_IN_MEMORY && place.step_count++ == ARG_STEPS)
		return xasprintf("a probe follows at most %d pointers", ARG_STEPS + 1);
	if (place.source == ARG_IN_REGISTER)
		place.source = ARG_IN_MEMORY;
	place.is_member = true;
	*cursor = (struct cursor){
		.whole = { .pieces = { { 0, INT32_MAX, place } }, .piece_count = 1 },
		.part.type = type,
	};
	return NULL;
}

/* "it has a, b", for the caller to free. */
static char *list_members(const struct source_member *outer)
{
	AUTO(members_clear) struct source_members members = members_of(outer, false);
	AUTO_FREE char *names = NULL;

	vec_for(member, &members) {
		if (member->name)
			text_append(&names, ", ", member->name);
	}
	return xasprintf("it has %s", names ?: "none that the debug information shows");
}

static char *enter_member(struct cursor *cursor, const char *outer, const char *name)
{
	AUTO(members_clear) struct source_members members = {};
	AUTO_FREE char *list = NULL;
	char *why = NULL;

	for (int i = 0; !why && cursor->part.type.kind == TYPE_POINTER && i < MAX_NESTING; i++)
		why = follow(cursor);
	if (why)
		return why;
	members = members_of(&cursor->part, false);
	vec_for(member, &members) {
		if (member->name && !strcmp(member->name, name)) {
			cursor->part = *member;
			return NULL;
		}
	}
	list = list_members(&cursor->part);
	return xasprintf("%s has no member '%s'; %s", outer, name, list);
}

static bool matches_any(const char *name, const char *const *patterns)
{
	for (; name && *patterns; patterns++) {
		if (!fnmatch(*patterns, name, 0))
			return true;
	}
	return false;
}

/* A pointer to `char`, an array of it, or a string of Go, Rust or C++. */
static bool is_string(const struct source_type *type)
{
	static const char *const names[] = {
		"string",
		"&str",
		"&mut str",
		"String",
		"basic_string<char,*",
		"basic_string_view<char,*",
		NULL,
	};
	struct source_type target;

	if (type->kind != TYPE_POINTER && type->kind != TYPE_ARRAY)
		return type->kind == TYPE_STRUCT && matches_any(type->name, names);
	target = type->reader->target(type);
	return !type->is_reference && target.size == 1 && !strcmp(target.name ?: "", "char");
}

/* A structure holds a string as its outermost pointer and a length. */
static const char *place_counted(const struct cursor *cursor, struct arg_place *place)
{
	static const char *const length_names[] = {
		"len", "length", "size", "size_", "_M_len", "_M_string_length", NULL,
	};
	AUTO(members_clear) struct source_members members = members_of(&cursor->part, true);
	const struct source_member *pointer = NULL, *length = NULL;
	struct arg_place second;

	vec_for(member, &members) {
		if (!pointer && member->type.kind == TYPE_POINTER &&
		    member->type.reader->target(&member->type).size == 1)
			pointer = member;
		if (!length && member->type.kind == TYPE_INTEGER && !member->bits &&
		    member->type.size == sizeof(__u64) && matches_any(member->name, length_names))
			length = member;
	}
	if (!pointer || !length)
		return "it has no pointer to bytes with a length; name one of its members";
	*place = place_of(&cursor->whole, pointer);
	second = place_of(&cursor->whole, length);
	if (second.source == ARG_IN_REGISTER) {
		place->text = TEXT_LENGTH_IN_REGISTER;
		place->second_reg = second.reg;
	} else if (second.source == ARG_IN_MEMORY && cursor->whole.piece_count == 1) {
		place->text = TEXT_LENGTH_IN_MEMORY;
		place->extent = (__s32)((__s64)(length->bit_offset - pointer->bit_offset) / 8);
	} else {
		place->source = ARG_NOWHERE;
	}
	return NULL;
}

/* A reference stands for a number or a pointer, and any pointer for a string that is a structure.
 */
static bool stands_for_target(const struct source_type *type, const struct arg_spec *spec)
{
	struct source_type target;

	if (type->kind != TYPE_POINTER || (spec->has_type && spec->type == ARG_PTR))
		return false;
	target = type->reader->target(type);
	if (target.kind == TYPE_STRUCT)
		return spec->has_type ? spec->type == ARG_STR : is_string(&target);
	return type->is_reference && target.kind != TYPE_OTHER;
}

static enum arg_type type_of(const struct source_type *type, const struct arg_spec *spec)
{
	if (spec->has_type)
		return spec->type;
	if (is_string(type))
		return ARG_STR;
	if (type->kind == TYPE_POINTER)
		return ARG_PTR;
	return type->is_signed || type->size < sizeof(__u64) ? ARG_S64 : ARG_U64;
}

static char *place_value(struct cursor *cursor, const struct arg_spec *spec,
			 struct arg_place *place)
{
	const struct source_type *type = &cursor->part.type;
	enum arg_type wanted;
	char *why = NULL;

	for (int i = 0; !why && i < MAX_NESTING && stands_for_target(type, spec); i++)
		why = follow(cursor);
	if (why)
		return why;
	wanted = type_of(type, spec);
	*place = place_of(&cursor->whole, &cursor->part);
	if (type->kind == TYPE_STRUCT && wanted == ARG_STR) {
		why = xstrdup(place_counted(cursor, place));
	} else if (type->kind == TYPE_ARRAY && wanted == ARG_STR) {
		place->source = place->source == ARG_IN_MEMORY ? ARG_IN_MEMORY : ARG_NOWHERE;
		place->text = TEXT_IN_ARRAY;
		/* An array of one ends a structure whose size varies, in older C. */
		place->extent = type->size > 1 ? (__s32)MIN(type->size, INT32_MAX) : INT32_MAX;
	} else if (type->kind == TYPE_STRUCT) {
		AUTO_FREE char *list = list_members(&cursor->part);

		why = xasprintf("it is a structure, so name a member; %s", list);
	} else if ((type->kind != TYPE_INTEGER && type->kind != TYPE_POINTER) ||
		   type->size > sizeof(__u64)) {
		why = xstrdup("it is no pointer, string or integer of up to 64 bits");
	}
	place->type = wanted;
	if (why || place->source)
		return why;
	return xstrdup(
		"the debug information gives it no place at the entry, as when it is unused or the build is not optimized; a number reads a register");
}

static char *find_parameter(const struct parameters *parameters, const char *name,
			    struct cursor *cursor)
{
	AUTO_FREE char *names = NULL;

	vec_for(parameter, parameters) {
		if (parameter->name && !strcmp(parameter->name, name)) {
			*cursor = (struct cursor){ *parameter, { .type = parameter->type } };
			return NULL;
		}
		if (parameter->name)
			text_append(&names, ", ", parameter->name);
	}
	if (names)
		return xasprintf("the function has no parameter '%s'; it has %s", name, names);
	return xstrdup(
		"no debug information names a parameter of the function; install that, or give a number");
}

/* Ends the name at `*rest`, and moves that past the '.' or '->' after it, or to NULL. */
static const char *take_name(char **rest)
{
	char *name = *rest;
	char *end = name + strcspn(name, ".");
	char *arrow = strstr(name, "->");

	end = arrow && arrow < end ? arrow : end;
	*rest = *end ? end + 1 + (end == arrow) : NULL;
	*end = '\0';
	return name;
}

/* Returns why it has no place, for the caller to free, or NULL. */
static char *place_name(const struct parameters *parameters, const struct arg_spec *spec,
			struct arg_place *place)
{
	AUTO_FREE char *path = xcheck(strndup(spec->text, spec->length));
	char *rest = path;
	const char *name = take_name(&rest);
	struct cursor cursor = {};
	char *why = find_parameter(parameters, name, &cursor);

	while (!why && rest) {
		const char *outer = name;

		name = take_name(&rest);
		why = enter_member(&cursor, outer, name);
	}
	return why ?: place_value(&cursor, spec, place);
}

static void note_difference(const struct parameters *parameters, const struct arg_spec *spec,
			    const struct arg_place *place, struct notes *notes)
{
	const struct parameter *nth =
		spec->number <= parameters->count ? &parameters->items[spec->number - 1] : NULL;
	const struct arg_place *first = nth ? &nth->pieces->place : NULL;

	if (!nth || !nth->name || !first->source || nth->pieces->offset ||
	    (place->source && place->reg == first->reg && place->offset == first->offset))
		return;
	notes_add(
		notes, NOTE_ARG_DIFFERS,
		"argument %u is not parameter %u of the source; to read that, write %s in place of %u",
		spec->number, spec->number, nth->name, spec->number);
}

void arg_names_place(const struct parameters *parameters, const struct arg_specs *specs,
		     struct target *target)
{
	for (size_t i = 0; i < specs->count; i++) {
		const struct arg_spec *spec = &specs->items[i];
		struct arg_place *place = &target->arg_places->args[i];
		AUTO_FREE char *why = spec->number ? NULL : place_name(parameters, spec, place);

		if (spec->number)
			note_difference(parameters, spec, place, &target->notes);
		if (why)
			arg_place_refuse(place, spec, why, &target->notes);
	}
}

/* The note of a target that lacks the argument has the reason. */
static int reject(const struct arg_spec *spec, const struct target *target)
{
	AUTO_FREE char *start = xasprintf("argument %.*s ", spec->length, spec->text);

	vec_for(note, &target->notes) {
		if (!strncmp(note->text, start, strlen(start)))
			return log_err(-ENOENT, "%s: %s", target->name, note->text);
	}
	return log_err(-EUSAGE, "the arguments of %s have no names; give a number in place of %.*s",
		       target->name, spec->length, spec->text);
}

int arg_specs_settle(struct arg_specs *specs, const struct targets *targets)
{
	for (size_t i = 0; i < specs->count && targets->count; i++) {
		struct arg_spec *spec = &specs->items[i];
		const struct target *first = NULL;

		if (spec->number)
			continue;
		vec_for(each, targets) {
			struct target *target = *each;
			struct arg_place *place =
				target->arg_places ? &target->arg_places->args[i] : NULL;
			AUTO_FREE char *why = NULL;

			if (!place || !place->source)
				continue;
			if (!first) {
				first = target;
				spec->type = place->type;
			}
			if (place->type == spec->type)
				continue;
			why = xasprintf(
				"it is %s here and %s in %s; add one type for both, as in :%s",
				arg_type_names[place->type], arg_type_names[spec->type],
				first->name, arg_type_names[place->type]);
			arg_place_refuse(place, spec, why, &target->notes);
		}
		if (!first)
			return reject(spec, targets->items[0]);
	}
	return 0;
}

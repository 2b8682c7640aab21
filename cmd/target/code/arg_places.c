// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/arg_places.h"

#include <ctype.h>

#ifdef __x86_64__
static const int c_registers[] = { 5, 4, 1, 2, 8, 9 };
static const int go_registers[] = { 0, 3, 2, 5, 4, 8, 9, 10, 11 };
#else
static const int c_registers[] = { 0, 1, 2, 3, 4, 5, 6, 7 };
static const int go_registers[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };
#endif

static const struct arg_place nowhere = { .source = ARG_NOWHERE };

static struct arg_place in_register(int number)
{
	if (number < 0)
		return nowhere;
	return (struct arg_place){ .reg = register_offset(number),
				   .source = ARG_IN_REGISTER,
				   .size = sizeof(__u64) };
}

static struct arg_place in_memory(int base, __s64 offset)
{
	struct arg_place place = in_register(base);

	place.source = base < 0 ? ARG_NOWHERE : ARG_IN_MEMORY;
	place.offset = offset;
	return place;
}

static struct arg_place place_in_go(const struct arg_spec *spec)
{
	bool is_text = spec->type == ARG_STR;
	struct arg_place place;

	if (spec->number + is_text > ARRAY_SIZE(go_registers))
		return nowhere;
	place = in_register(go_registers[spec->number - 1]);
	place.has_length = is_text;
	place.second_reg = is_text ? register_offset(go_registers[spec->number]) : 0;
	return place;
}

static struct arg_place place_in_c(const struct arg_spec *spec)
{
	__s64 on_stack = (__s64)spec->number - 1 - (__s64)ARRAY_SIZE(c_registers);

	if (on_stack < 0)
		return in_register(c_registers[spec->number - 1]);
	return in_memory(REGISTER_STACK, PUSHED_BY_CALL + on_stack * (__s64)sizeof(__u64));
}

struct arg_place arg_place_of_caller(const struct unwind_rules *rules)
{
	const struct unwind_rule *rule = &rules->registers[REGISTER_RETURN];

	if (rules->is_outermost || rules->cfa.loads)
		return nowhere;
	if (rule->base == RULE_CFA && rule->loads)
		return in_memory(rules->cfa.base, (__s64)((__u64)rules->cfa.offset + rule->offset));
	return rule->loads || rule->offset ? nowhere : in_register(rule->base);
}

struct arg_places arg_places_of_function(enum convention convention, const struct arg_specs *specs)
{
	struct unwind_rules rules = unwind_rules_without_frame();
	struct arg_places places = { .caller = arg_place_of_caller(&rules) };

	for (size_t i = 0; i < specs->count && convention != CONVENTION_GO_STACK; i++)
		places.args[i] =
			(convention == CONVENTION_GO ? place_in_go : place_in_c)(&specs->items[i]);
	return places;
}

/* These take something off the front of `*text`, with the blanks that follow it. */
static bool take(const char **text, const char *word)
{
	if (strncmp(*text, word, strlen(word)) != 0)
		return false;
	*text += strlen(word);
	*text += strspn(*text, " ");
	return true;
}

static bool take_number(const char **text, __s64 *number)
{
	char *end;

	if (!isdigit((unsigned char)(*text)[**text == '-']))
		return false;
	*number = (__s64)strtoull(*text, &end, 0);
	*text = end;
	return take(text, "");
}

static int take_register(const char **text)
{
	size_t length;
	int number;

	take(text, "%");
	length = strspn(*text, "abcdefghijklmnopqrstuvwxyz0123456789");
	number = register_named(*text, length);
	*text += length;
	take(text, "");
	return number;
}

static struct arg_place with_index(struct arg_place place, int index, __s64 scale)
{
	if (index < 0 || scale < 1 || scale > 8)
		return nowhere;
	place.second_reg = register_offset(index);
	place.scale = scale;
	return place;
}

/* x86-64's "(%rax)" and "(%rax,%rdx,8)", after the bracket. */
static struct arg_place take_x86_address(const char **text, __s64 offset)
{
	struct arg_place place = in_memory(take_register(text), offset);
	__s64 scale = 1;

	if (take(text, ",")) {
		int index = take_register(text);

		if (take(text, ",") && !take_number(text, &scale))
			return nowhere;
		place = with_index(place, index, scale);
	}
	return take(text, ")") ? place : nowhere;
}

/* arm64's "[sp]", "[sp, 16]" and "[x0, x1, lsl 3]", after the bracket. */
static struct arg_place take_arm64_address(const char **text)
{
	struct arg_place place = in_memory(take_register(text), 0);
	__s64 shift = 0;

	if (take(text, ",") && !(take(text, "#"), take_number(text, &place.offset))) {
		int index = **text == 'x' ? take_register(text) : -1;

		if (take(text, ", lsl") && !(take(text, "#"), take_number(text, &shift)))
			return nowhere;
		place = with_index(place, index, shift >= 0 && shift < 4 ? 1 << shift : 0);
	}
	return take(text, "]") ? place : nowhere;
}

static struct arg_place take_operand(const char **text)
{
	bool is_marked = take(text, "$") || take(text, "#");
	__s64 number = 0;
	bool has_number = take_number(text, &number);

	if (take(text, "("))
		return take_x86_address(text, number);
	if (take(text, "["))
		return take_arm64_address(text);
	/* On x86-64 a bare number is an address. */
	if (has_number && (is_marked || !PUSHED_BY_CALL))
		return (struct arg_place){ .offset = number, .source = ARG_CONSTANT };
	return has_number ? nowhere : in_register(take_register(text));
}

/* "SIZE@OPERAND". A negative size is that of a signed value, and old probes give none. */
static struct arg_place place_of_operand(const char *text)
{
	__s64 size = sizeof(__u64);
	struct arg_place place;

	if (strchr(text, '@') && (!take_number(&text, &size) || !take(&text, "@")))
		return nowhere;
	place = take_operand(&text);
	if (*text || size < -8 || size > 8 || __builtin_popcount(abs((int)size)) != 1)
		return nowhere;
	place.size = abs((int)size);
	place.is_signed = size < 0;
	return place;
}

/* Blanks divide the operands, but not those inside brackets. */
static size_t operand_length(const char *text)
{
	size_t length = 0;

	for (bool inside = false; text[length] && (inside || text[length] != ' '); length++)
		inside = text[length] == '[' || (inside && text[length] != ']');
	return length;
}

static const char *operand_after(const char *text)
{
	text += operand_length(text);
	return text + strspn(text, " ");
}

size_t usdt_count_operands(const char *operands)
{
	size_t count = 0;

	for (const char *at = operands + strspn(operands, " "); *at; at = operand_after(at))
		count++;
	return count;
}

void arg_places_of_usdt(const char *operands, const struct arg_specs *specs,
			struct arg_places *places)
{
	const char *start = operands + strspn(operands, " ");
	AUTO_FREE char *first = xcheck(strndup(start, operand_length(start)));

	for (size_t i = 0; i < specs->count; i++) {
		const char *at = start;
		AUTO_FREE char *operand = NULL;

		for (__u32 number = 1; number < specs->items[i].number; number++)
			at = operand_after(at);
		operand = xcheck(strndup(at, operand_length(at)));
		places->args[i] = place_of_operand(operand);
	}
	places->id = place_of_operand(first);
}

void arg_places_note_missing(const struct arg_places *places, const struct arg_specs *specs,
			     const char *why, struct notes *notes)
{
	for (size_t i = 0; i < specs->count; i++) {
		if (places->args[i].source == ARG_NOWHERE)
			notes_add(notes, NOTE_UNREADABLE_ARG, "argument %u cannot be read: %s",
				  specs->items[i].number, why);
	}
}

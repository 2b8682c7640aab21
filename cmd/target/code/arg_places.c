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

/* A pointer in register `number` of the list, counted from 1, and a length in the next. */
static struct arg_place with_length(const int *registers, size_t count, __u32 number)
{
	struct arg_place place;

	if (number >= count)
		return nowhere;
	place = in_register(registers[number - 1]);
	place.text = TEXT_LENGTH_IN_REGISTER;
	place.second_reg = register_offset(registers[number]);
	return place;
}

static struct arg_place place_in_go(const struct arg_spec *spec)
{
	if (spec->type == ARG_STR)
		return with_length(go_registers, ARRAY_SIZE(go_registers), spec->number);
	return spec->number > ARRAY_SIZE(go_registers)
		       ? nowhere
		       : in_register(go_registers[spec->number - 1]);
}

static struct arg_place place_in_c(const struct arg_spec *spec, const struct prototype *prototype,
				   bool is_rust)
{
	struct prototype_arg arg = { sizeof(__u64),
				     .has_length = is_rust || prototype->has_lengths };
	struct arg_place place;

	if (prototype->first_lost && spec->number >= prototype->first_lost)
		return nowhere;
	if (spec->number <= prototype->count)
		arg = prototype->args[spec->number - 1];
	else if (prototype->is_complete)
		return nowhere;
	if (spec->type == ARG_STR && arg.has_length)
		return with_length(c_registers, ARRAY_SIZE(c_registers), spec->number);
	place = arg_place_of_slot(spec->number - 1);
	/* The rest of the register or slot may hold anything. */
	place.size = arg.size;
	place.is_signed = arg.is_signed;
	return place;
}

static bool is_among(const int *registers, size_t count, __u64 number)
{
	while (count && (__u64)registers[count - 1] != number)
		count--;
	return count;
}

struct arg_place arg_place_in_register(enum convention convention, __u64 number)
{
	bool passes = convention == CONVENTION_GO
			      ? is_among(go_registers, ARRAY_SIZE(go_registers), number)
			      : is_among(c_registers, ARRAY_SIZE(c_registers), number);

	return passes && convention != CONVENTION_GO_STACK ? in_register((int)number) : nowhere;
}

struct arg_place arg_place_on_stack(__u64 offset)
{
	return in_memory(REGISTER_STACK, (__s64)(PUSHED_BY_CALL + offset));
}

struct arg_place arg_place_of_slot(size_t slot)
{
	if (slot < ARRAY_SIZE(c_registers))
		return in_register(c_registers[slot]);
	return arg_place_on_stack((slot - ARRAY_SIZE(c_registers)) * sizeof(__u64));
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

struct arg_places arg_places_of_function(enum convention convention,
					 const struct prototype *prototype,
					 const struct arg_specs *specs)
{
	struct unwind_rules rules = unwind_rules_without_frame();
	struct arg_places places = { .caller = arg_place_of_caller(&rules) };

	for (size_t i = 0; i < specs->count && convention != CONVENTION_GO_STACK; i++) {
		if (specs->items[i].number)
			places.args[i] = convention == CONVENTION_GO
						 ? place_in_go(&specs->items[i])
						 : place_in_c(&specs->items[i], prototype,
							      convention == CONVENTION_RUST);
	}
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

/* "8", or "8+16400" where the second was a symbol. */
static bool take_sum(const char **text, __s64 *sum)
{
	__s64 term;

	if (!take_number(text, sum))
		return false;
	while (**text == '-' || take(text, "+")) {
		if (!take_number(text, &term))
			return false;
		*sum = (__s64)((__u64)*sum + term);
	}
	return true;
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

/* `address` is one of the file. A probe's instruction pointer shows where that was loaded. */
static struct arg_place in_file(__s64 address, __u64 probe)
{
	return PUSHED_BY_CALL ? in_memory(REGISTER_RETURN, (__s64)(address - probe)) : nowhere;
}

/* x86-64's "(%rax)", "(%rax,%rdx,8)", "(%rip)" and "(,%rdx,8)", after the bracket. */
static struct arg_place take_x86_address(const char **text, __s64 offset, __u64 probe)
{
	struct arg_place place = **text == ',' || take(text, "%rip")
					 ? in_file(offset, probe)
					 : in_memory(take_register(text), offset);
	__s64 scale = 1;

	if (take(text, ",")) {
		int index = take_register(text);

		if (take(text, ",") && !take_number(text, &scale))
			return nowhere;
		place = with_index(place, index, scale);
	}
	return take(text, ")") ? place : nowhere;
}

/* "16", "#16", or "#:lo12:16400" for the offset of an address in its page. */
static bool take_arm64_offset(const char **text, __s64 *offset)
{
	bool in_page = (take(text, "#"), take(text, ":lo12:"));

	if (!take_sum(text, offset))
		return false;
	*offset &= in_page ? 0xfff : -1;
	return true;
}

/* arm64's "[sp]", "[sp, 16]" and "[x0, x1, lsl 3]", after the bracket. */
static struct arg_place take_arm64_address(const char **text)
{
	struct arg_place place = in_memory(take_register(text), 0);
	__s64 shift = 0;

	if (take(text, ",") && !take_arm64_offset(text, &place.offset)) {
		int index = **text == 'x' ? take_register(text) : -1;

		if (take(text, ", lsl") && !(take(text, "#"), take_number(text, &shift)))
			return nowhere;
		place = with_index(place, index, shift >= 0 && shift < 4 ? 1 << shift : 0);
	}
	return take(text, "]") ? place : nowhere;
}

static struct arg_place take_operand(const char **text, __u64 probe)
{
	bool is_marked = take(text, "$") || take(text, "#");
	__s64 number = 0;
	bool has_number = take_sum(text, &number);

	if (take(text, "("))
		return take_x86_address(text, number, probe);
	if (take(text, "["))
		return take_arm64_address(text);
	/* On x86-64 a bare number is an address. */
	if (has_number && (is_marked || !PUSHED_BY_CALL))
		return (struct arg_place){ .offset = number, .source = ARG_CONSTANT };
	return has_number ? in_file(number, probe) : in_register(take_register(text));
}

/* "SIZE@OPERAND". A negative size is that of a signed value, and old probes give none. */
static struct arg_place place_of_operand(const char *text, __u64 probe)
{
	__s64 size = sizeof(__u64);
	struct arg_place place;

	if (strchr(text, '@') && (!take_number(&text, &size) || !take(&text, "@")))
		return nowhere;
	place = take_operand(&text, probe);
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

void arg_places_of_usdt(const char *operands, __u64 address, const struct arg_specs *specs,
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
		places->args[i] =
			specs->items[i].number ? place_of_operand(operand, address) : nowhere;
	}
	places->id = place_of_operand(first, address);
}

void arg_place_refuse(struct arg_place *place, const struct arg_spec *spec, const char *why,
		      struct notes *notes)
{
	*place = nowhere;
	notes_add(notes, NOTE_UNREADABLE_ARG, "argument %.*s cannot be read: %s", spec->length,
		  spec->text, why);
}

void arg_places_note_missing(struct arg_places *places, const struct arg_specs *specs,
			     const char *why, struct notes *notes)
{
	for (size_t i = 0; i < specs->count; i++) {
		if (specs->items[i].number && places->args[i].source == ARG_NOWHERE)
			arg_place_refuse(&places->args[i], &specs->items[i], why, notes);
	}
}

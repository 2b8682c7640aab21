// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/object/typed_value.h"

#include <ctype.h>
#include <stdint.h>
#include <sys/param.h>

#include "base/mem.h"
#include "base/text.h"
#include "cli/value.h"

/* Damaged BTF can have a type that holds itself. */
#define NESTING_MAX 32

/* The part of the variable that the path has led to so far. */
struct place {
	const struct btf *btf;
	const struct btf_type *type; /* without typedefs and qualifiers */
	size_t first_bit;
	size_t bits;
};

static const char *name_of(const struct btf *btf, __u32 offset)
{
	return btf__name_by_offset(btf, offset) ?: "";
}

static struct place place_of(const struct btf *btf, __u32 type, size_t first_bit)
{
	int id = btf__resolve_type(btf, type);
	__s64 size = btf__resolve_size(btf, type);

	return (struct place){ btf, btf__type_by_id(btf, MAX(id, 0)), first_bit, 8 * MAX(size, 0) };
}

bool type_is_volatile(const struct btf *btf, __u32 id)
{
	for (int i = 0; i < NESTING_MAX; i++) {
		const struct btf_type *type = btf__type_by_id(btf, id);

		if (!type || btf_is_volatile(type))
			return type != NULL;
		if (!btf_is_array(type) && !btf_is_mod(type) && !btf_is_typedef(type))
			break;
		id = btf_is_array(type) ? btf_array(type)->type : type->type;
	}
	return false;
}

/* Looks inside members without a name too. Adds the names that it passes to `seen`. */
// NOLINTNEXTLINE(misc-no-recursion): it ends at NESTING_MAX.
static bool find_member(struct place *place, struct text_hint *hint, char **seen, int depth)
{
	const struct btf_type *type = place->type;

	for (__u32 i = 0; btf_is_composite(type) && depth < NESTING_MAX && i < btf_vlen(type);
	     i++) {
		const struct btf_member *member = &btf_members(type)[i];
		const char *name = name_of(place->btf, member->name_off);
		struct place inner = place_of(place->btf, member->type,
					      place->first_bit + btf_member_bit_offset(type, i));

		inner.bits = btf_member_bitfield_size(type, i) ?: inner.bits;
		if (*name ? !strcmp(name, hint->word)
			  : find_member(&inner, hint, seen, depth + 1)) {
			*place = inner;
			return true;
		}
		if (*name) {
			text_hint_offer(hint, name);
			text_append(seen, ", ", name);
		}
	}
	return false;
}

static char *enter_member(struct place *place, const char *outer, const char *name)
{
	struct text_hint hint = { .word = name };
	AUTO_FREE char *seen = NULL;

	if (find_member(place, &hint, &seen, 0))
		return NULL;
	if (hint.best)
		return xasprintf("%s has no member '%s'; did you mean %s?", outer, name, hint.best);
	return xasprintf("%s has no member '%s'; it has %s", outer, name, seen ?: "none");
}

/* `text` is an index and its closing bracket. */
static char *enter_element(struct place *place, const char *outer, const char *text)
{
	AUTO_FREE char *digits = xcheck(strndup(text, strcspn(text, "]")));
	const struct btf_array *array = btf_array(place->type);
	__u64 index;

	if (!btf_is_array(place->type) || !array->nelems)
		return xasprintf("%s has no elements; leave out the index", outer);
	if (strcmp(text + strlen(digits), "]") != 0 ||
	    !value_number(digits, 10, array->nelems - 1, &index))
		return xasprintf("%s has the elements [0] to [%u]", outer, array->nelems - 1);
	*place = place_of(place->btf, array->type,
			  place->first_bit + index * (place->bits / array->nelems));
	return NULL;
}

static bool find_enumerator(const struct place *place, const char *text, __u64 *number, char **seen)
{
	for (__u32 i = 0; btf_is_any_enum(place->type) && i < btf_vlen(place->type); i++) {
		bool wide = btf_is_enum64(place->type);
		const char *name = name_of(place->btf, wide ? btf_enum64(place->type)[i].name_off
							    : btf_enum(place->type)[i].name_off);

		*number = wide ? btf_enum64_value(&btf_enum64(place->type)[i])
			       : (__u64)btf_enum(place->type)[i].val;
		if (!strcmp(name, text))
			return true;
		text_append(seen, ", ", name);
	}
	return false;
}

/* Older compilers do not say whether an enum is signed, so it takes both ranges. */
static char *parse_number(const struct place *place, const char *text, __u64 *number)
{
	int encoding = btf_is_int(place->type) ? btf_int_encoding(place->type) : 0;
	bool is_signed = encoding & BTF_INT_SIGNED;
	__u64 highest = UINT64_MAX >> (64 - place->bits) >> (is_signed && place->bits > 1);
	__u64 lowest = is_signed || btf_is_any_enum(place->type) ? 1ULL << (place->bits - 1) : 0;
	bool negative = *text == '-';
	const char *digits = text + negative;
	AUTO_FREE char *names = NULL;

	if (encoding & BTF_INT_BOOL) {
		*number = !strcmp(text, "true") || !strcmp(text, "1");
		return *number || !strcmp(text, "false") || !strcmp(text, "0")
			       ? NULL
			       : xstrdup("it is a bool; give true or false");
	}
	if (find_enumerator(place, text, number, &names))
		return NULL;
	if (value_number(digits, strncasecmp(digits, "0x", 2) ? 10 : 0, negative ? lowest : highest,
			 number)) {
		*number = negative ? -*number : *number;
		return NULL;
	}
	if (names)
		return xasprintf("give a number or one of %s", names);
	return xasprintf("give a whole number from %s%llu to %llu", lowest ? "-" : "", lowest,
			 highest);
}

/* Such as "02:00:00:00:00:01". */
static bool parse_hex_bytes(const char *text, unsigned char *bytes, size_t size)
{
	if (strlen(text) != 3 * size - 1)
		return false;
	for (size_t i = 0; i < size; i++, text += 3) {
		if (!isxdigit((unsigned char)text[0]) || !isxdigit((unsigned char)text[1]) ||
		    (i + 1 < size && text[2] != ':'))
			return false;
		bytes[i] = strtoul(text, NULL, 16);
	}
	return true;
}

static char *parse_array(const struct place *place, const char *name, const char *text,
			 unsigned char *bytes)
{
	struct place element = place_of(place->btf, btf_array(place->type)->type, 0);
	size_t size = place->bits / 8;

	if (element.bits != 8 || !btf_is_int(element.type))
		return xasprintf("it is an array; set each element, as in %s[0]=1", name);
	if (strcmp(name_of(place->btf, element.type->name_off), "char") != 0)
		return parse_hex_bytes(text, bytes, size)
			       ? NULL
			       : xasprintf(
					 "give its %zu bytes, as in 0a:00:ff, or set each, as in %s[0]=1",
					 size, name);
	if (strlen(text) >= size)
		return xasprintf("give text of at most %zu bytes", size - 1);
	memcpy(bytes, text, strlen(text) + 1);
	return NULL;
}

static char *parse_value(const struct place *place, const char *name, const char *text,
			 unsigned char *bytes)
{
	struct place ignored = *place;
	AUTO_FREE char *members = NULL;
	__u64 number = 0;
	char *wrong;

	if (btf_is_array(place->type))
		return parse_array(place, name, text, bytes);
	if (btf_is_composite(place->type)) {
		find_member(&ignored, &(struct text_hint){ .word = "" }, &members, 0);
		return xasprintf("it is a structure; write %s.MEMBER, with one of %s", name,
				 members ?: "its members");
	}
	if (!(btf_is_int(place->type) || btf_is_any_enum(place->type)) || place->bits > 64)
		return xstrdup("only integers of up to 64 bits, bools, enums and text can be set");
	wrong = parse_number(place, text, &number);
	memcpy(bytes, &number, howmany(place->bits, 8));
	return wrong;
}

char *typed_value_parse(const struct btf *btf, __u32 type, size_t size, const char *assignment,
			size_t name_length, struct typed_value *value)
{
	AUTO_FREE char *name = xcheck(strndup(assignment, strcspn(assignment, "=")));
	struct place place = place_of(btf, type, 0);
	AUTO_FREE unsigned char *bytes = NULL;
	char *wrong = NULL;

	for (size_t at = name_length, length; !wrong && name[at]; at += 1 + length) {
		AUTO_FREE char *outer = xcheck(strndup(name, at));
		AUTO_FREE char *step = NULL;

		length = strcspn(name + at + 1, ".[");
		step = xcheck(strndup(name + at + 1, length));
		wrong = (name[at] == '.' ? enter_member : enter_element)(&place, outer, step);
	}
	if (wrong)
		return wrong;
	if (!place.bits || place.first_bit + place.bits > 8 * size)
		return xstrdup("it has no room in its variable");
	bytes = xcalloc(howmany(place.bits, 8), 1);
	wrong = parse_value(&place, name, assignment + strlen(name) + 1, bytes);
	if (!wrong)
		*value = (struct typed_value){ place.first_bit, place.bits, take_ptr(bytes) };
	return wrong;
}

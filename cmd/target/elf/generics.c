// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/generics.h"

#include <ctype.h>

#define RUST_HASH_DIGITS 16

static bool is_name_char(char c)
{
	return isalnum((unsigned char)c) || c == '_' || c & 0x80;
}

const char *generics_skip_brackets(const char *text)
{
	const char open = *text;
	const char close = open == '<' ? '>' : ']';
	int parentheses = 0;
	int depth = 0;

	/* A `>` is no bracket in C++'s `(1>2)` or in Rust's `fn() -> T`. */
	for (const char *at = text; *at; at++) {
		parentheses += (*at == '(') - (*at == ')');
		if (parentheses)
			continue;
		depth += (*at == open) - (*at == close && at[-1] != '-');
		if (!depth)
			return at + 1;
	}
	return NULL;
}

/* The length of `operator<<` or the like at `at`, or 0. Its signs are no brackets. */
static size_t operator_length(const char *name, const char *at)
{
	static const char word[] = "operator";
	const size_t length = strlen(word);
	size_t signs;

	if (strncmp(at, word, length) != 0 || (at > name && is_name_char(at[-1])) ||
	    is_name_char(at[length]))
		return 0;
	/* The demangler puts a space between an operator that ends in `<` and its arguments. */
	signs = strspn(at + length, "<");
	return length + signs + strspn(at + length + signs, "-=>");
}

/* If type arguments start at `at`, what follows them; else NULL. */
static const char *skip_arguments(const char *name, const char *at, bool is_go)
{
	if (at == name)
		return NULL;
	if (is_go)
		return *at == '[' && is_name_char(at[-1]) ? generics_skip_brackets(at) : NULL;
	/* Rust writes `f::<T>`, but `::<impl Trait for T>` is a part of the path. */
	if (!strncmp(at, "::<", 3))
		return strncmp(at + 3, "impl ", 5) ? generics_skip_brackets(at + 2) : NULL;
	if (!strncmp(at, " <", 2) && at[-1] == '<')
		return generics_skip_brackets(at + 1);
	return *at == '<' && !strchr(": <&", at[-1]) ? generics_skip_brackets(at) : NULL;
}

/* Rust's newer mangling writes a method of a type as `<Type>::method`. */
static void unwrap_rust_type(char *name)
{
	char *close = name + strcspn(name, " >");

	if (*name != '<' || *close != '>')
		return;
	memmove(close, close + 1, strlen(close + 1) + 1);
	memmove(name, name + 1, strlen(name + 1) + 1);
}

char *generics_plain_name(const char *name, bool is_go)
{
	AUTO_FREE char *plain = NULL;
	char *end;

	if (!strchr(name, is_go ? '[' : '<'))
		return NULL;
	end = plain = xcalloc(strlen(name) + 1, 1);
	for (const char *at = name; *at;) {
		const char *after = skip_arguments(name, at, is_go);
		size_t length = (is_go ? 0 : operator_length(name, at)) ?: 1;

		if (!after)
			end = mempcpy(end, at, length);
		at = after ?: at + length;
	}
	unwrap_rust_type(plain);
	return strcmp(plain, name) ? take_ptr(plain) : NULL;
}

const char *generics_rust_hash(const struct symbol *symbol)
{
	const size_t length = strlen("17hE") + RUST_HASH_DIGITS;
	const char *tail;

	if (strncmp(symbol->name, "_ZN", 3) != 0 || symbol->stem_length < length)
		return NULL;
	tail = symbol->name + symbol->stem_length - length;
	if (strncmp(tail, "17h", 3) != 0 ||
	    strspn(tail + 3, "0123456789abcdef") != RUST_HASH_DIGITS)
		return NULL;
	return tail + 3;
}

struct instance {
	struct symbol *symbol;
	const char *hash; /* NULL in Go */
	size_t length; /* of the name before that */
};

static int compare_names(const struct instance *left, const struct instance *right)
{
	return COMPARE(left->length, right->length)
		       ?: memcmp(left->symbol->name, right->symbol->name, left->length);
}

static int compare_instances(const void *a, const void *b)
{
	const struct instance *left = a;
	const struct instance *right = b;

	return compare_names(left, right) ?: COMPARE(left->symbol->address, right->symbol->address);
}

/* Rust's copies of one instance share a hash, and keep their name if there is no other instance. */
static bool are_distinct(const struct instance *group, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		if (!group->hash || !group[i].hash ||
		    strncmp(group->hash, group[i].hash, RUST_HASH_DIGITS) != 0)
			return true;
	}
	return false;
}

/* target_instance_suffix() knows this form, and the one below. */
void generics_name_rust_instance(struct symbol *symbol)
{
	if (symbol->has_namesakes && symbol->demangled)
		symbol->instance = xasprintf("%s::h%.*s", symbol->demangled, RUST_HASH_DIGITS,
					     generics_rust_hash(symbol));
}

static void mark_group(const struct instance *group, size_t count)
{
	if (!are_distinct(group, count))
		return;
	for (size_t i = 0; i < count; i++) {
		struct symbol *symbol = group[i].symbol;

		symbol->has_namesakes = group[i].hash;
		if (!group[i].hash)
			symbol->instance = xasprintf("%s#%zu/%zu", symbol->name, i + 1, count);
	}
}

void generics_find_instances(struct symbols *symbols, bool is_go)
{
	VEC(struct instance) all = { 0 };

	vec_for(symbol, symbols) {
		const char *hash = generics_rust_hash(symbol);

		if (!symbol->named_as_part && (hash || (is_go && strchr(symbol->name, '['))))
			*vec_push(&all) = (struct instance){ symbol, hash,
							     hash ? (size_t)(hash - symbol->name)
								  : strlen(symbol->name) };
	}
	vec_sort(&all, compare_instances);
	for (size_t first = 0, end = 0; first < all.count; first = end) {
		while (end < all.count && !compare_names(&all.items[end], &all.items[first]))
			end++;
		mark_group(all.items + first, end - first);
	}
	vec_free(&all);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/elf/names.h"

#include <fnmatch.h>

#include "base/text.h"
#include "target/elf/demangler.h"
#include "target/elf/generics.h"

static char *demangle(const char *name, bool parameters)
{
	char text[DEMANGLED_MAX];

	return demangle_name(name, parameters, text) ? xstrdup(text) : NULL;
}

static void drop_abi_tags(char *name)
{
	for (char *tag; name && (tag = strstr(name, "[abi:"));) {
		const char *end = strchr(tag, ']');

		if (!end)
			return;
		memmove(tag, end + 1, strlen(end + 1) + 1);
	}
}

/* Demangling all names of a large library takes most of a second, so each waits until it is used.
 */
static void spell(const struct symbol *known)
{
	struct symbol *symbol = (struct symbol *)known;
	const char *name = symbol->name;

	if (symbol->spelled)
		return;
	symbol->spelled = true;
	if (name[symbol->stem_length])
		symbol->stem = xcheck(strndup(name, symbol->stem_length));
	if (name[0] != '_' || (name[1] != 'Z' && name[1] != 'R'))
		return;
	symbol->demangled = demangle(name, true);
	if (symbol->stem)
		symbol->demangled_stem = demangle(symbol->stem, true);
	symbol->bare = demangle(symbol->stem ?: name, false);
	drop_abi_tags(symbol->bare);
	if (symbol->bare)
		symbol->generic = generics_plain_name(symbol->bare, false);
	generics_name_rust_instance(symbol);
}

void names_prepare(struct symbols *symbols, bool is_go)
{
	vec_for(symbol, symbols) {
		if (is_go && *symbol->name != '_')
			symbol->generic = generics_plain_name(symbol->name, true);
	}
	generics_find_instances(symbols, is_go);
}

/*
 * A function's own name, without its scopes, type arguments and parameters, is also a part of its
 * mangled name. The demangler makes up only those of operators and of the standard's short forms.
 */
void names_find_key(struct name_pattern *pattern)
{
	static const char letters[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
	const char *name = pattern->name;
	const char *key = name;
	size_t length;

	for (const char *at = name; *at && *at != '(';) {
		if (*at == '<')
			at = generics_skip_brackets(at) ?: "";
		else if (!strncmp(at++, "::", 2) && *++at != '<')
			key = at;
	}
	length = strspn(key, letters);
	pattern->key = key;
	pattern->key_length = 0;
	if (pattern->literal && strchr("(<:.$", key[length]) && !strstr(name, "operator") &&
	    !strchr(name, '{') && strncmp(key, "basic_", strlen("basic_")) != 0 &&
	    strncmp(key, "allocator", length) != 0 && strcspn(name, " ") >= strcspn(name, "(<"))
		pattern->key_length = length;
}

static bool spells(const struct name_pattern *pattern, const char *spelling)
{
	if (!spelling)
		return false;
	if (pattern->literal)
		return *pattern->name == *spelling && !strcmp(pattern->name, spelling);
	return !fnmatch(pattern->name, spelling, 0);
}

enum name_match names_match(const struct symbol *symbol, const struct name_pattern *pattern)
{
	if (pattern->version && (!symbol->version || fnmatch(pattern->version, symbol->version, 0)))
		return MATCH_NONE;
	if (pattern->key_length &&
	    !memmem(symbol->name, strlen(symbol->name), pattern->key, pattern->key_length))
		return MATCH_NONE;
	spell(symbol);
	if (pattern->generic && !spells(pattern, symbol->generic))
		return MATCH_NONE;
	if (pattern->generic)
		return symbol->stem ? MATCH_STEM : MATCH_WHOLE;
	if (spells(pattern, symbol->name) || spells(pattern, symbol->demangled) ||
	    (pattern->literal && spells(pattern, symbol->instance)))
		return MATCH_WHOLE;
	if (spells(pattern, symbol->bare))
		return symbol->stem ? MATCH_STEM : MATCH_WHOLE;
	if (spells(pattern, symbol->stem) || spells(pattern, symbol->demangled_stem))
		return MATCH_STEM;
	return MATCH_NONE;
}

char *names_display(const struct symbol *symbol)
{
	const char *name;

	spell(symbol);
	name = symbol->instance ?: symbol->demangled ?: symbol->name;
	return symbol->old_version ? xasprintf("%s@%s", name, symbol->version) : xstrdup(name);
}

int names_compare_aliases(const struct symbol *left, const struct symbol *right)
{
	return COMPARE(left->old_version, right->old_version) ?:
		       COMPARE(left->local, right->local) ?:
		       COMPARE(strspn(left->name, "_"), strspn(right->name, "_")) ?:
		       COMPARE(strlen(left->name), strlen(right->name)) ?:
									  COMPARE(left, right);
}

static const char *source_name(const struct symbol *symbol)
{
	spell(symbol);
	return symbol->instance ?: symbol->demangled_stem ?: symbol->demangled ?: symbol->stem ?: symbol->name;
}

bool names_are_one_function(const struct symbol *symbol, const struct symbol *other)
{
	const char *name = source_name(symbol);
	const char *other_name = source_name(other);

	/* A library calls its own functions by reserved names, such as __libc_malloc. */
	if (*other->name == '_' && !other->demangled &&
	    strstr(other->name, name + strspn(name, "_")))
		return true;
	return other->old_version || other->ifunc || !strcmp(name, other_name);
}

const char *names_nearest(const struct symbols *symbols, const char *word)
{
	struct text_hint hint = { .word = word };
	size_t length = strlen(word);

	vec_for(symbol, symbols) {
		const char *name;
		size_t skip;

		spell(symbol);
		name = symbol->generic ?: symbol->bare ?: symbol->stem ?: symbol->name;
		skip = strlen(name) - length;
		/* A name without its namespace, module or package is the commonest slip. */
		if (strlen(name) > length && !strcmp(name + skip, word) &&
		    strchr(":.", name[skip - 1]))
			return name;
		text_hint_offer(&hint, name);
	}
	return hint.best;
}

const struct symbol *names_best_at(const struct symbols *symbols, __u64 address)
{
	const struct symbol *best = symbols_at(symbols, address);

	for (const struct symbol *other = best;
	     other && other < symbols->items + symbols->count && other->address == address;
	     other++) {
		if (names_compare_aliases(other, best) < 0)
			best = other;
	}
	return best;
}

bool names_is_rust(const struct symbol *symbol)
{
	spell(symbol);
	return symbol->bare && (generics_rust_hash(symbol) || symbol->name[1] == 'R');
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The spellings of a symbol's name, and matching a GLOB against them. */
#pragma once

#include "target/elf/symbols.h"

enum name_match {
	MATCH_NONE,
	MATCH_STEM, /* the symbol is a clone or a part of the function that was named */
	MATCH_WHOLE,
};

struct name_pattern {
	const char *name;
	const char *version; /* a glob, or NULL for any */
	bool literal; /* `*`, `?` and `[` stand for themselves */
	bool generic; /* it is matched against names without their type arguments */
	const char *key; /* a part of `name` that the symbol of any match has */
	size_t key_length; /* or 0 */
};

/* Call it once, before the functions below. They fill in the other spellings of a symbol. */
void names_prepare(struct symbols *symbols, bool is_go);
/* Sets the key, which spares demangling the symbols that cannot match. */
void names_find_key(struct name_pattern *pattern);
enum name_match names_match(const struct symbol *symbol, const struct name_pattern *pattern);
/* The name in results, for the caller to free. */
char *names_display(const struct symbol *symbol);
/* Orders the names of one address: the one that a reader knows best comes first. */
int names_compare_aliases(const struct symbol *left, const struct symbol *right);
/* The best name of the code that begins at an address, or NULL. */
const struct symbol *names_best_at(const struct symbols *symbols, __u64 address);
/* The name that `word` was probably meant to be, or NULL. */
const char *names_nearest(const struct symbols *symbols, const char *word);
/* Whether `other`, at the address of `symbol`, is plainly no second function of the source. */
bool names_are_one_function(const struct symbol *symbol, const struct symbol *other);

/* Whether its name is mangled in either of Rust's ways. */
bool names_is_rust(const struct symbol *symbol);

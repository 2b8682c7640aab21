/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Generic functions and templates, which a compiler turns into an instance for each type. */
#pragma once

#include "target/elf/symbols.h"

/*
 * A demangled name without its type arguments, for the caller to free, or NULL if it has none.
 * `ns::Box<int>::get` gives `ns::Box::get`, and in Go `main.Sum[int]` gives `main.Sum`.
 */
char *generics_plain_name(const char *name, bool is_go);
/* What follows the bracket that closes the one at `text`, or NULL. */
const char *generics_skip_brackets(const char *text);

/* Of the instances that would have one name, sets `instance` in Go's and `has_namesakes` in Rust's.
 */
void generics_find_instances(struct symbols *symbols, bool is_go);
/* Sets `instance` where it has namesakes. Needs `demangled`. */
void generics_name_rust_instance(struct symbol *symbol);
/* Rust's older mangling has no types, and ends each name with "17h", a hash and "E". Or NULL. */
const char *generics_rust_hash(const struct symbol *symbol);

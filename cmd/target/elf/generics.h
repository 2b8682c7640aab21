/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Generic functions and templates, which a compiler turns into an instance for each type. */
#pragma once

#include "target/elf/symbols.h"

/*
 * A demangled name without its type arguments, for the caller to free, or NULL if it has none.
 * `ns::Box<int>::get` gives `ns::Box::get`, and in Go `main.Sum[int]` gives `main.Sum`.
 */
char *generics_plain_name(const char *name, bool is_go);

/* Sets `instance` in the symbols of instances that would have one name. Needs names_prepare(). */
void generics_name_instances(struct symbols *symbols, bool is_go);
/* Whether its name is mangled in either of Rust's ways. */
bool generics_is_rust(const struct symbol *symbol);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The function whose code is at an address, and those inlined into it there. libdw's own search
 * misses a function that is described inside a namespace or a type, as clang and rustc do it.
 */
#pragma once

#include <linux/types.h>
#include <stddef.h>

#include "target/elf/dies.h"

struct scopes {
	Dwarf_Die functions[DIE_MAX_DEPTH]; /* the outermost first */
	size_t count; /* 0 if the unit describes none */
};

void scopes_find(Dwarf_Die *unit, __u64 address, struct scopes *scopes);
/* The path of the file in which an inlined function was called, or NULL. */
const char *scopes_call_site(Dwarf_Die *unit, Dwarf_Die *inlined, Dwarf_Word *line);

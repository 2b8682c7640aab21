/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* C++, Rust and Go names without their types, where that leaves no two alike. */
#pragma once

#include "target/target.h"

struct short_name {
	const char *whole;
	char *brief;
	bool shared;
};

/* All zeroes is an empty set. */
struct short_names {
	VEC(struct short_name) list;
	bool sorted;
};

/* Borrows the name. Add all that are shown together before the first short_names_get(). */
void short_names_add(struct short_names *names, const char *whole);
/* Other targets than user functions keep their names. */
void short_names_add_target(struct short_names *names, const struct target *target);
const char *short_names_get(struct short_names *names, const char *whole);
void short_names_clear(struct short_names *names);

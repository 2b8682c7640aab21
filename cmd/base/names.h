/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One copy of each name, so that equal names are equal pointers. All zeroes is an empty set. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct names {
	void *root;
	size_t count;
};

/* The copy lasts as long as the set. */
const char *names_intern(struct names *names, const char *name);
/* Adds the name too. The first is number 0, so one that is new gets the earlier `count`. */
size_t names_number(struct names *names, const char *name);
bool names_has(const struct names *names, const char *name);
void names_clear(struct names *names);

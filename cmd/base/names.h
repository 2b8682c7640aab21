/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One copy of each name, so that equal names are equal pointers. All zeroes is an empty set. */
#pragma once

struct names {
	void *root;
};

/* The copy lasts as long as the set. */
const char *names_intern(struct names *names, const char *name);
void names_clear(struct names *names);

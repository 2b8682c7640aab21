/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Stacks, as the formats `folded` and `svg` take them. */
#pragma once

#include "format/format.h"
#include "result/calltree.h"

struct flame {
	const struct call_node *root; /* sorted */
	const char *title;
	const char *subtitle;
	bool sampled; /* else the values are counted */
	bool compares; /* the stacks have an old value too */
	const char *
		calls_unit; /* where they are the callers of traced calls: the unit of the values */
};

/* Writes it and flushes it, in a format that draws. */
int flame_write(struct printer *printer, const struct flame *flame);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The implementations behind an IFUNC. Its resolver is code of the target's, so it is never run:
 * the choice is read from a process that has made it, or else every possible one is taken.
 */
#pragma once

#include "target/code/extents.h"

struct implementations {
	__u64 *items; /* addresses */
	size_t count;
	size_t room;
	bool chosen; /* the process uses this one, and there is no other item */
	const char *error; /* why there are none */
};

void ifunc_find(struct extents *extents, __u64 resolver, struct implementations *found);

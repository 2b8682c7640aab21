/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Tells functions from the parts that a compiler or BOLT has moved out of them. A part has a symbol
 * or an unwind record as a function does, but it runs in its function's frame. The kernel's return
 * probe would take a word of that frame for the return address, and overwrite it.
 */
#pragma once

#include "target/code/extents.h"

enum code_role {
	ROLE_FUNCTION,
	ROLE_NOT_CALLED, /* a function that may have no return address, such as _start */
	ROLE_PART,
};

/* Of the code that begins at `address`. It may read the whole file. */
enum code_role code_role_at(struct extents *extents, __u64 address);

static inline bool extent_is_part(struct extents *extents, const struct extent *extent)
{
	return code_role_at(extents, extent->start) == ROLE_PART;
}

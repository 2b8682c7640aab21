/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One range of code, decoded from end to end: where control can leave it or turn back. */
#pragma once

#include "target/code/extents.h"

/* A `ret`, an indirect jump that is no switch, or a direct branch. */
struct edge {
	__u64 address;
	__u64 target;
	enum flow flow;
	enum insn_class insn_class;
	bool refused;
	bool live; /* it can run in a call that enters at the start */
	bool has_frame; /* the code before it has made room on the stack, and given none back */
};

struct region {
	char *doubt; /* why this cannot be taken for code, or NULL; the edges may then be too few */
	VEC(struct edge) edges;
	bool has_switch;
	bool falls_through; /* into whatever follows it */
	__u64 last; /* the address of its last instruction that is no padding, or 0 */
	__u8 *boundaries; /* a bit for each byte: an instruction starts there */

	/* For the walk over tail jumps. */
	unsigned int walk;
	bool walked_whole;
};

/* Decodes the extent at the first call. */
struct region *region_of(struct image *image, struct extent *extent);
/* `address` lies in the extent, whose region is known. */
bool region_has_boundary(const struct extent *extent, __u64 address);
void region_free(struct region *region);

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/parts.h"

#include "target/code/region.h"
#include "target/code/sharing.h"
#include "target/elf/unwind_rules.h"

static bool jumps_into_middle(struct image *image, struct extent *from, const struct extent *to)
{
	vec_for(edge, &region_of(image, from)->edges) {
		if (edge->target > to->start && edge->target < to->end)
			return true;
	}
	return false;
}

/* A tail call gives up its frame before it jumps, and never comes back. */
static bool is_jump_to_part(struct image *image, struct extent *from, struct extent *to)
{
	vec_for(edge, &region_of(image, from)->edges) {
		if (edge->target == to->start &&
		    (edge->has_frame || jumps_into_middle(image, to, from)))
			return true;
	}
	return false;
}

static enum code_role role_by_jumps(struct extents *extents, struct extent *extent)
{
	if (!sharing_is_only_jumped_to(extents, extent))
		return ROLE_FUNCTION;
	vec_for(jumper, &extent->jumpers) {
		if (is_jump_to_part(extents->image, *jumper, extent))
			return ROLE_PART;
	}
	return ROLE_NOT_CALLED;
}

enum code_role code_role_at(struct extents *extents, __u64 address)
{
	struct extent *extent = extents_find(extents, address);
	struct unwind_rules rules;

	if (extent && extent->start != address)
		extent = NULL;
	if (extent && extent->symbol && extent->symbol->named_as_part)
		return ROLE_PART;
	/* Go splits no function, and its unwind table is compressed with all its DWARF. */
	if (extents->image->binary->is_go)
		return ROLE_FUNCTION;
	if (!unwind_rules_at(extents->image, address, &rules))
		return extent ? role_by_jumps(extents, extent) : ROLE_FUNCTION;
	if (rules.is_outermost || rules.is_signal_frame)
		return ROLE_NOT_CALLED;
	if (rules.cfa.base == REGISTER_STACK && rules.cfa.offset == PUSHED_BY_CALL)
		return ROLE_FUNCTION;
	/* A trampoline, such as the loader's for lazy binding, also begins with words pushed. */
	return extent && extent->symbol && sharing_is_called(extents, extent) ? ROLE_NOT_CALLED
									      : ROLE_PART;
}

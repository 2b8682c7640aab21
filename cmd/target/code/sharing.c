// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/sharing.h"

#include "target/code/references.h"
#include "target/code/region.h"

/* A scan for all functions decodes many of them, and takes longer than this many scans for one. */
#define MAX_SINGLE_SCANS 16

struct question {
	struct extents *extents;
	const struct extent *extent; /* NULL for all */
	bool pointer_answers; /* as well as a call does */
	const struct extent *from; /* where the last candidate was, or NULL */
};

static bool holds(const struct extent *extent, __u64 address)
{
	return extent && address >= extent->start && address < extent->end;
}

static void add_pointer(void *context, __u64 address)
{
	struct extents *extents = ((struct question *)context)->extents;
	struct extent *extent =
		image_code(extents->image, address).size ? extents_find(extents, address) : NULL;

	if (extent && extent->start == address)
		extent->pointed_to = true;
}

static void add_jumper(struct extent *to, struct extent *from)
{
	if (!from)
		to->shared = true;
	else if (from != to &&
		 (!to->jumpers.count || to->jumpers.items[to->jumpers.count - 1] != from))
		*vec_push(&to->jumpers) = from;
}

static void add_reference(void *context, const struct insn *insn, struct extent *source)
{
	struct extents *extents = ((struct question *)context)->extents;
	__u64 address = insn->target ?: insn->ref;
	struct extent *to = extents_find(extents, address);

	if (to && (insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH))
		add_jumper(to, source ?: extents_find(extents, insn->address));
	else if (to && (insn->target || insn->ref_kind == REF_ADDRESS))
		to->called |= to != source || address == to->start;
}

/* Four bytes seldom lead to the very start of a function by chance, so those need no decoding. */
static bool wants_reference(void *context, const struct insn *guess)
{
	struct question *question = context;
	__u64 address = guess->target ?: guess->ref;
	const struct extent *to;

	if (guess->ref_kind == REF_LOAD)
		return false;
	if (!holds(question->from, guess->address))
		question->from = extents_find(question->extents, guess->address);
	if (holds(question->from, address) && address != question->from->start)
		return false;
	to = extents_find(question->extents, address);
	if (!to || to->called || to->scanned)
		return false;
	if (address != to->start || guess->length == X86_SHORT_JUMP_BYTES)
		return true;
	add_reference(context, guess, NULL);
	return false;
}

static bool is_answered(void *context)
{
	const struct question *question = context;
	const struct extent *extent = question->extent;

	return extent && (extent->called || (question->pointer_answers && extent->pointed_to));
}

static void scan(struct extents *extents, struct extent *extent, bool pointer_answers)
{
	struct question question = { extents, extent, pointer_answers, NULL };
	struct reference_scan scan = { .low = extent->start,
				       .high = extent->end,
				       .wants = wants_reference,
				       .found = add_reference,
				       .found_pointer = add_pointer,
				       .is_done = is_answered,
				       .context = &question };
	struct extent *before;

	if (extent->scanned || is_answered(&question))
		return;
	if (extents->scans++ == MAX_SINGLE_SCANS) {
		question.extent = NULL;
		scan.low = 1;
		scan.high = INT64_MAX;
	}
	if (extents->scans <= MAX_SINGLE_SCANS + 1)
		extents->unreadable |= !references_scan(extents, &scan);
	extent->called |= extents->unreadable;
	if (is_answered(&question))
		return;
	extent->scanned = true;
	before = extents_before(extents, extent);
	if (before && region_of(extents->image, before)->falls_through)
		add_jumper(extent, before);
}

bool sharing_is_called(struct extents *extents, struct extent *extent)
{
	scan(extents, extent, false);
	return extent->called;
}

static bool is_jumped_to(const struct extent *extent)
{
	return extent->shared || extent->jumpers.count;
}

bool sharing_is_only_jumped_to(struct extents *extents, struct extent *extent)
{
	scan(extents, extent, true);
	return !extent->pointed_to && !extent->called && is_jumped_to(extent);
}

/*
 * Code that nothing seems to lead to is reached in some way that the scan does not see. For a part
 * of a function, that way and any pointer are a switch's table, through which nobody else calls.
 */
static bool is_shared(struct extents *extents, struct extent *extent)
{
	if (extent->symbol && extent->symbol->named_as_part)
		return sharing_is_called(extents, extent) || extent->shared;
	return !sharing_is_only_jumped_to(extents, extent) || extent->shared;
}

/* What shared code jumps to is shared too. */
bool sharing_allows_probes(struct extents *extents, struct extent *extent)
{
	VEC(struct extent *) pending = { 0 };
	bool shared = false;

	if (extent->selected)
		return true;
	/* Go's runtime finds methods by offsets in its type data, which no scan would see. */
	if (extents->image->binary->is_go || !sharing_is_only_jumped_to(extents, extent))
		return false;
	extents->searches++;
	for (*vec_push(&pending) = extent; pending.count && !shared;) {
		extent = pending.items[--pending.count];
		if (extent->selected || extent->search == extents->searches)
			continue;
		extent->search = extents->searches;
		shared = is_shared(extents, extent);
		vec_for(jumper, &extent->jumpers)
			*vec_push(&pending) = *jumper;
	}
	vec_free(&pending);
	return !shared;
}

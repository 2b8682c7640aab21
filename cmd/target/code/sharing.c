// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/sharing.h"

/*
 * Exports, relocations, the entry point and tables of functions all hold a function's address as an
 * aligned word in a loaded segment. A number that only looks like one errs on the safe side.
 */
static void scan_pointers(struct extents *extents)
{
	const struct image *image = extents->image;

	if (extents->pointers_scanned)
		return;
	extents->pointers_scanned = true;
	vec_for(segment, &image->segments) {
		__u64 word;

		for (__u64 at = -segment->p_vaddr % sizeof(word);
		     at + sizeof(word) <= segment->p_filesz; at += sizeof(word)) {
			struct extent *extent;

			memcpy(&word, image->bytes + segment->p_offset + at, sizeof(word));
			extent = image_code(image, word).size ? extents_find(extents, word) : NULL;
			if (extent && extent->start == word)
				extent->pointed_to = true;
		}
	}
}

/* `from` is NULL for code that belongs to no known function. */
static void add_jump(struct extents *extents, struct extent *from, struct extent *to)
{
	if (!to || to == from)
		return;
	to->jumped_to = true;
	if (from)
		*vec_push(&extents->jumps) = (struct jump){ from, to };
	else
		to->shared = true;
}

static void scan_insn(struct extents *extents, struct extent *from, const struct insn *insn)
{
	struct extent *to;

	if (insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH) {
		if (!from || insn->target < from->start || insn->target >= from->end)
			add_jump(extents, from, extents_find(extents, insn->target));
	} else if (insn->target || insn->ref_kind == REF_ADDRESS) {
		__u64 address = insn->target ?: insn->ref;

		to = extents_find(extents, address);
		if (to && (to != from || address == to->start))
			to->called = true;
	}
}

static void scan_section(struct extents *extents, __u64 at, __u64 end)
{
	struct registers registers = { 0 };
	struct extent *previous = NULL;
	struct extent *extent = NULL;
	bool runs_on = false;
	struct insn insn;

	while (at < end) {
		if (!extent || at >= extent->end) {
			extent = extents_find(extents, at);
			/* Data before a function may have put the decoder out of step. */
			if (extent && extent->start + INSN_MAX_BYTES > at)
				at = extent->start;
			if (runs_on)
				add_jump(extents, previous, extent);
		}
		if (!image_decode(extents->image, at, &registers, &insn)) {
			at++;
			continue;
		}
		scan_insn(extents, extent, &insn);
		if (!insn.padding) {
			runs_on = insn.flow == FLOW_NEXT || insn.flow == FLOW_BRANCH;
			previous = extent;
		}
		at += insn.length;
	}
}

static int compare_jumps(const void *a, const void *b)
{
	return COMPARE(((const struct jump *)a)->from->start,
		       ((const struct jump *)b)->from->start);
}

static void scan_code(struct extents *extents)
{
	const struct image *image = extents->image;
	GElf_Shdr header;

	if (extents->code_scanned)
		return;
	extents->code_scanned = true;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
		    header.sh_size <= image_code(image, header.sh_addr).size)
			scan_section(extents, header.sh_addr, header.sh_addr + header.sh_size);
	}
	vec_sort(&extents->jumps, compare_jumps);
}

bool sharing_is_called(struct extents *extents, const struct extent *extent)
{
	scan_code(extents);
	return extent->called;
}

bool sharing_is_only_jumped_to(struct extents *extents, const struct extent *extent)
{
	scan_pointers(extents);
	return !extent->pointed_to && !sharing_is_called(extents, extent) && extent->jumped_to;
}

/*
 * Code that nothing seems to lead to is reached in some way that the scan does not see. For a part
 * of a function, that way and any pointer are a switch's table, through which nobody else calls.
 */
static bool is_shared(const struct extent *extent)
{
	bool is_part = extent->symbol && extent->symbol->named_as_part;

	return !extent->selected && (extent->shared || extent->called ||
				     (!is_part && (extent->pointed_to || !extent->jumped_to)));
}

/* What shared code jumps to is shared too. */
static void spread(struct extents *extents)
{
	const struct jump *end = extents->jumps.items + extents->jumps.count;
	VEC(struct extent *) pending = { 0 };

	vec_for(jump, &extents->jumps) {
		if (is_shared(jump->from))
			*vec_push(&pending) = jump->to;
	}
	while (pending.count) {
		struct jump key = { .from = pending.items[--pending.count] };

		if (key.from->selected || is_shared(key.from))
			continue;
		key.from->shared = true;
		for (const struct jump *jump = vec_find_first(&extents->jumps, &key, compare_jumps);
		     jump && jump < end && !compare_jumps(jump, &key); jump++)
			*vec_push(&pending) = jump->to;
	}
	vec_free(&pending);
}

bool sharing_allows_probes(struct extents *extents, const struct extent *extent)
{
	if (extent->selected)
		return true;
	/* Go's runtime finds methods by offsets in its type data, which no scan would see. */
	if (extents->image->binary->is_go || !sharing_is_only_jumped_to(extents, extent))
		return false;
	if (!extents->sharing_spread && extents->jumps.count)
		spread(extents);
	extents->sharing_spread = true;
	return !is_shared(extent);
}

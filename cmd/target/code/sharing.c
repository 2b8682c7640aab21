// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/sharing.h"

/* A jump, or running on without one, from one extent into another. */
struct jump {
	const struct extent *from;
	struct extent *to;
};

struct scan {
	struct extents *extents;
	VEC(struct jump) jumps;
	VEC(struct extent *) newly_shared;
};

/*
 * Exports, relocations, the entry point and tables of functions all hold a function's address as an
 * aligned word in a loaded segment. A number that only looks like one errs on the safe side.
 */
static void scan_pointers(struct extents *extents)
{
	const struct image *image = extents->image;

	vec_for(segment, &image->segments) {
		__u64 word;

		for (__u64 at = -segment->p_vaddr % sizeof(word);
		     at + sizeof(word) <= segment->p_filesz; at += sizeof(word)) {
			struct extent *extent;

			memcpy(&word, image->bytes + segment->p_offset + at, sizeof(word));
			extent = image_code(image, word).size ? extents_find(extents, word) : NULL;
			/* A switch's table may point at a cold part, which nobody else can call. */
			if (extent && extent->start == word && !extent_is_cold(extent))
				extent->shared = true;
		}
	}
}

/* `from` is NULL for code that belongs to no known function. */
static void add_jump(struct scan *scan, const struct extent *from, struct extent *to)
{
	if (!to || to == from)
		return;
	to->jumped_to = true;
	if (from)
		*vec_push(&scan->jumps) = (struct jump){ from, to };
	else
		to->shared = true;
}

static void scan_insn(struct scan *scan, const struct extent *from, const struct insn *insn)
{
	struct extent *to;

	if (insn->flow == FLOW_JUMP || insn->flow == FLOW_BRANCH) {
		if (!from || insn->target < from->start || insn->target >= from->end)
			add_jump(scan, from, extents_find(scan->extents, insn->target));
	} else if (insn->target || insn->ref_kind == REF_ADDRESS) {
		__u64 address = insn->target ?: insn->ref;

		to = extents_find(scan->extents, address);
		if (to && (to != from || address == to->start))
			to->shared = true;
	}
}

static void scan_section(struct scan *scan, __u64 at, __u64 end)
{
	struct registers registers = { 0 };
	const struct extent *previous = NULL;
	struct extent *extent = NULL;
	bool runs_on = false;
	struct insn insn;

	while (at < end) {
		if (!extent || at >= extent->end) {
			extent = extents_find(scan->extents, at);
			/* Data before a function may have put the decoder out of step. */
			if (extent && extent->start + INSN_MAX_BYTES > at)
				at = extent->start;
			if (runs_on)
				add_jump(scan, previous, extent);
		}
		if (!image_decode(scan->extents->image, at, &registers, &insn)) {
			at++;
			continue;
		}
		scan_insn(scan, extent, &insn);
		if (!insn.padding) {
			runs_on = insn.flow == FLOW_NEXT || insn.flow == FLOW_BRANCH;
			previous = extent;
		}
		at += insn.length;
	}
}

static void scan_sections(struct scan *scan)
{
	const struct image *image = scan->extents->image;
	GElf_Shdr header;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(image->elf, section));) {
		if (gelf_getshdr(section, &header) && header.sh_flags & SHF_EXECINSTR &&
		    header.sh_size <= image_code(image, header.sh_addr).size)
			scan_section(scan, header.sh_addr, header.sh_addr + header.sh_size);
	}
}

static int compare_jumps(const void *a, const void *b)
{
	return COMPARE(((const struct jump *)a)->from->start,
		       ((const struct jump *)b)->from->start);
}

/* Code that nothing seems to lead to is reached in some way that the scan does not see. */
static bool is_shared(const struct extent *extent)
{
	return !extent->selected &&
	       (extent->shared || (!extent->jumped_to && !extent_is_cold(extent)));
}

static void share(struct scan *scan, struct extent *extent)
{
	if (!extent->selected && !is_shared(extent)) {
		extent->shared = true;
		*vec_push(&scan->newly_shared) = extent;
	}
}

/* What shared code jumps to is shared too. */
static void spread(struct scan *scan)
{
	const struct jump *end = scan->jumps.items + scan->jumps.count;

	vec_sort(&scan->jumps, compare_jumps);
	vec_for(jump, &scan->jumps) {
		if (is_shared(jump->from))
			share(scan, jump->to);
	}
	while (scan->newly_shared.count) {
		struct jump key = { .from = scan->newly_shared.items[--scan->newly_shared.count] };
		const struct jump *jump = vec_find_first(&scan->jumps, &key, compare_jumps);

		for (; jump && jump < end && !compare_jumps(jump, &key); jump++)
			share(scan, jump->to);
	}
}

static void scan_code(struct extents *extents)
{
	struct scan scan = { .extents = extents };

	scan_sections(&scan);
	if (scan.jumps.count)
		spread(&scan);
	vec_free(&scan.jumps);
	vec_free(&scan.newly_shared);
}

bool sharing_allows_probes(struct extents *extents, const struct extent *extent)
{
	if (extent->selected || extent_is_cold(extent))
		return true;
	/* Go's runtime finds methods by offsets in its type data, which no scan would see. */
	if (extents->image->binary->is_go)
		return false;
	if (!extents->pointers_scanned)
		scan_pointers(extents);
	extents->pointers_scanned = true;
	if (extent->shared)
		return false;
	if (!extents->code_scanned)
		scan_code(extents);
	extents->code_scanned = true;
	return !is_shared(extent);
}

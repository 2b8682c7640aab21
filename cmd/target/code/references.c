// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/references.h"

#include <sys/param.h>

#include "target/code/region.h"

/* The file is read in pieces, since the pages of its mapping would all stay resident. */
#define PIECE_BYTES (64 << 10)
/* Bytes on either side of a piece, for an opcode before a displacement and for its end. */
#define MARGIN 8
/* Few blocks hold a candidate, and a test for that takes a tenth of the time of a search. */
#define BLOCK_BYTES 64
#define SHORT_REACH 129

struct piece {
	struct extents *extents;
	const struct reference_scan *scan;
	struct registers registers;
	const __u8 *bytes;
	__u64 address;
	size_t size;
};

static bool in_range(const struct reference_scan *scan, __u64 address)
{
	return address - scan->low < scan->high - scan->low;
}

static struct extent *certain_extent(struct extents *extents, __u64 address)
{
	struct extent *extent = extents_find(extents, address);

	return extent && !region_of(extents->image, extent)->doubt ? extent : NULL;
}

/* `guess` is what the bytes mean if they are an instruction, from its opcode's last byte on. */
static void confirm_x86(const struct piece *piece, struct insn guess)
{
	const struct reference_scan *scan = piece->scan;
	__u64 to = guess.target ?: guess.ref;
	struct registers registers = { 0 };
	__u64 start = guess.address;
	struct extent *source;
	struct insn insn;

	if (!in_range(scan, to) || !scan->wants(scan->context, &guess))
		return;
	source = certain_extent(piece->extents, start);
	if (!source) {
		scan->found(scan->context, &guess, NULL);
		return;
	}
	while (!region_has_boundary(source, start))
		start--;
	/* A displacement counts from the end of its instruction, where a constant may stand. */
	if (image_decode(piece->extents->image, start, &registers, &insn) &&
	    (insn.target || insn.ref_kind) && (insn.target ?: insn.ref) - to <= sizeof(__u32))
		scan->found(scan->context, &insn, source);
}

static __u32 word_at(const __u8 *bytes)
{
	__u32 word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

static void check_displacement(const struct piece *piece, size_t at)
{
	const __u8 *bytes = piece->bytes + at;
	__u64 from = piece->address + at - 1;
	__u64 to = piece->address + at + sizeof(__u32) + (__s32)word_at(bytes);

	if (!in_range(piece->scan, to))
		return;
	if (bytes[-1] == 0xe8 || bytes[-1] == 0xe9)
		confirm_x86(piece,
			    (struct insn){ .address = from,
					   .target = to,
					   .flow = bytes[-1] == 0xe8 ? FLOW_CALL : FLOW_JUMP });
	else if ((bytes[-2] == 0x0f && (bytes[-1] & 0xf0) == 0x80) ||
		 (bytes[-2] == 0xc7 && bytes[-1] == 0xf8)) /* jcc, xbegin */
		confirm_x86(piece,
			    (struct insn){ .address = from, .target = to, .flow = FLOW_BRANCH });
	else if ((bytes[-1] & 0xc7) == 0x05)
		confirm_x86(piece, (struct insn){ .address = from,
						  .ref = to,
						  .ref_kind = bytes[-2] == 0x8d ? REF_ADDRESS
										: REF_LOAD });
}

static void check_constant(const struct piece *piece, size_t at)
{
	const __u8 *bytes = piece->bytes + at;

	if ((bytes[-1] & 0xf8) == 0xb8 || (bytes[-2] == 0xc7 && bytes[-1] >= 0xc0))
		confirm_x86(piece, (struct insn){ .address = piece->address + at - 1,
						  .ref = word_at(bytes),
						  .ref_kind = REF_ADDRESS });
}

static void check_short_branch(const struct piece *piece, size_t at)
{
	__u8 opcode = piece->bytes[at];
	struct insn guess = { .address = piece->address + at, .length = X86_SHORT_JUMP_BYTES };

	if (opcode != 0xeb && (opcode & 0xf0) != 0x70 && (opcode & 0xfc) != 0xe0)
		return;
	guess.flow = opcode == 0xeb ? FLOW_JUMP : FLOW_BRANCH;
	guess.target = guess.address + guess.length + (__s8)piece->bytes[at + 1];
	confirm_x86(piece, guess);
}

/* Whether a word at any byte of a block, plus `base` and `step` times its index, is below `span`.
 */
static bool block_has_word(const __u8 *bytes, __u32 base, __u32 step, __u32 span)
{
	typedef __u32 words __attribute__((vector_size(16)));
	typedef __s32 signed_words __attribute__((vector_size(16)));
	/* SSE2 compares only signed numbers, so both sides are shifted by half the range. */
	words addend = (words){ 0, 4, 8, 12 } * step + base + (1U << 31);
	const __s32 limit = (__s32)(span + (1U << 31));
	signed_words below = { 0 };

	for (size_t at = 0; at < BLOCK_BYTES;
	     at += sizeof(words), addend += step * (__u32)sizeof(words)) {
#pragma GCC unroll 4
		for (__u32 shift = 0; shift < sizeof(__u32); shift++) {
			words loaded;

			memcpy(&loaded, bytes + at + shift, sizeof(loaded));
			below |= (signed_words)(loaded + addend + shift * step) < limit;
		}
	}
	return below[0] | below[1] | below[2] | below[3];
}

static void scan_x86(const struct piece *piece)
{
	const struct reference_scan *scan = piece->scan;
	const __u32 span = MIN(scan->high - scan->low, UINT32_MAX);
	const __u32 first = piece->address + sizeof(__u32) - scan->low;

	for (size_t block = 0; block < piece->size; block += BLOCK_BYTES) {
		const __u8 *bytes = piece->bytes + block;
		size_t end = MIN(block + BLOCK_BYTES, piece->size);

		if (block_has_word(bytes, first + block, 1, span))
			for (size_t at = block; at < end; at++)
				check_displacement(piece, at);
		if (piece->extents->image->fixed_address &&
		    block_has_word(bytes, -scan->low, 0, span))
			for (size_t at = block; at < end; at++)
				check_constant(piece, at);
		if (piece->address + block < scan->high + SHORT_REACH &&
		    piece->address + end + SHORT_REACH > scan->low)
			for (size_t at = block; at < end; at++)
				check_short_branch(piece, at);
	}
}

static void scan_arm64(struct piece *piece)
{
	const struct reference_scan *scan = piece->scan;
	struct insn insn;

	for (size_t at = -piece->address % 4; at + 4 <= piece->size; at += 4) {
		struct code code = { piece->bytes + at, 4, piece->address + at };
		__u32 word = word_at(code.bytes);

		/* Only branches, adr, adrp, add and loads of literals have these bits. */
		if ((word & 0x18000000) != 0x10000000 && (word & 0x3b000000) != 0x18000000)
			piece->registers.pages[word & 31] = 0;
		else if (arm64_decode(code, &piece->registers, &insn) &&
			 (insn.target || insn.ref_kind) &&
			 in_range(scan, insn.target ?: insn.ref) &&
			 scan->wants(scan->context, &insn))
			scan->found(scan->context, &insn,
				    certain_extent(piece->extents, insn.address));
	}
}

/*
 * Exports, relocations, the entry point and tables of functions or labels all hold an address as an
 * aligned word. A number that only looks like one errs on the safe side.
 */
static void scan_pointers(const struct piece *piece)
{
	const struct reference_scan scan = *piece->scan;
	__u64 word;

	for (size_t at = -piece->address % sizeof(word); at < piece->size; at += sizeof(word)) {
		memcpy(&word, piece->bytes + at, sizeof(word));
		if (in_range(&scan, word))
			scan.found_pointer(scan.context, word);
	}
}

bool references_scan(struct extents *extents, const struct reference_scan *scan)
{
	const struct image *image = extents->image;
	AUTO_FREE __u8 *buffer = xcalloc(PIECE_BYTES + 2 * MARGIN, 1);
	struct piece piece = { .extents = extents, .scan = scan, .bytes = buffer + MARGIN };

	vec_for(segment, &image->segments) {
		for (__u64 done = 0; done < segment->p_filesz; done += piece.size) {
			size_t size = MIN(segment->p_filesz - done, PIECE_BYTES + MARGIN);

			if (scan->is_done && scan->is_done(scan->context))
				return true;
			if (!scan->found_pointer && !(segment->p_flags & PF_X))
				break;
			memcpy(buffer, buffer + PIECE_BYTES, MARGIN);
			if (pread(image->binary->fd, buffer + MARGIN, size,
				  (off_t)(segment->p_offset + done)) != (ssize_t)size)
				return false;
			piece.address = segment->p_vaddr + done;
			piece.size = MIN(size, PIECE_BYTES);
			if (scan->found_pointer)
				scan_pointers(&piece);
			if (segment->p_flags & PF_X && image->is_x86)
				scan_x86(&piece);
			else if (segment->p_flags & PF_X)
				scan_arm64(&piece);
		}
	}
	return true;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/entry.h"

#include "target/code/region.h"

#define STACK_CHECK_MAX_INSNS 8
#define RESTART_MAX_INSNS 128
#define GO_ARM64_SCRATCH 27
#define EXCLUSIVE_MAX_BYTES 128
#define ARM64_EXCLUSIVE_MASK 0x3f800000
#define ARM64_EXCLUSIVE 0x08000000
#define ARM64_EXCLUSIVE_LOADS 0x00400000

static bool decode(const struct image *image, __u64 address, struct insn *insn)
{
	struct registers registers = { 0 };

	return image_decode(image, address, &registers, insn);
}

static bool can_probe(const struct insn *insn)
{
	return !insn->vector && !insn->refused;
}

/* Moves to the next instruction, if that is in the function too. */
static bool advance(const struct image *image, const struct extent *extent, struct entry *entry)
{
	__u64 next = entry->insn.address + entry->insn.length;

	entry->skipped++;
	return next < extent->end && decode(image, next, &entry->insn);
}

/* Whether the code at `address` calls something, which is morestack, and jumps to `start`. */
static bool is_restart(const struct image *image, __u64 address, __u64 start)
{
	bool called = false;
	struct insn insn;

	for (int i = 0; i < RESTART_MAX_INSNS && decode(image, address, &insn); i++) {
		if (insn.flow != FLOW_NEXT && insn.flow != FLOW_CALL)
			return called && insn.flow == FLOW_JUMP && insn.target == start;
		called |= insn.flow == FLOW_CALL;
		address += insn.length;
	}
	return false;
}

/*
 * A Go function whose stack is too small moves to a larger one and starts again. Past the check
 * that decides this, each call comes by once, and before anything is pushed.
 *
 * The check has one branch, or two for a large frame, and both go to the same stub. A branch to
 * anywhere else belongs to the function's body, even if it looks alike: the code that panics on a
 * bad index is a call that never returns, and it lies just before that stub.
 */
static void skip_stack_check(const struct image *image, const struct extent *extent,
			     struct entry *entry)
{
	struct entry moved = *entry;
	__u64 stub = 0;

	while (moved.skipped < STACK_CHECK_MAX_INSNS) {
		bool branches = moved.insn.flow == FLOW_BRANCH;
		bool checks;

		if (branches && !stub && is_restart(image, moved.insn.target, entry->start))
			stub = moved.insn.target;
		checks = branches && stub && moved.insn.target == stub;
		if ((!checks && moved.insn.flow != FLOW_NEXT) || !advance(image, extent, &moved))
			return;
		if (checks) {
			*entry = moved;
			entry->after_stack_check = true;
		}
	}
}

/*
 * On arm64, Go's assembler builds a large constant or an address in x27 before the instruction that
 * uses it. A goroutine that is preempted in between starts that sequence again, and would hit a
 * probe there twice. Only its last instruction runs once.
 */
static void skip_restartable(const struct image *image, const struct extent *extent,
			     struct entry *entry)
{
	struct entry moved = *entry;

	while (moved.insn.flow == FLOW_NEXT &&
	       (image_code(image, moved.insn.address).bytes[0] & 31) == GO_ARM64_SCRATCH &&
	       advance(image, extent, &moved))
		*entry = moved;
}

static bool is_branch_target(const struct region *region, __u64 address)
{
	vec_for(edge, &region->edges) {
		if (edge->target == address)
			return true;
	}
	return false;
}

/* The kernel emulates a push, at a quarter of the cost of stepping over endbr64. */
static void skip_landing_pad(const struct image *image, const struct extent *extent,
			     struct entry *entry)
{
	struct entry moved = *entry;

	if (advance(image, extent, &moved) && moved.insn.push &&
	    !is_branch_target(extent->region, moved.insn.address))
		*entry = moved;
}

const char *entry_choose(struct image *image, struct extent *extent, __u64 start,
			 struct entry *entry)
{
	bool certain = extent && !region_of(image, extent)->doubt;
	struct entry unmoved;

	*entry = (struct entry){ .start = start };
	if (image->patches_code)
		return ENTRY_PATCHES_CODE;
	if (certain && !region_has_boundary(extent, start))
		return "its symbol points into the middle of an instruction";
	if (!decode(image, start, &entry->insn))
		return "its first instruction cannot be decoded";
	if (extent && image->binary->is_go)
		skip_stack_check(image, extent, entry);
	if (extent && image->binary->is_go && !image->is_x86)
		skip_restartable(image, extent, entry);
	if (certain && image->is_x86 && entry->insn.landing_pad)
		skip_landing_pad(image, extent, entry);
	unmoved = *entry;
	/* Linux 6.1 and 6.12 take some VEX and EVEX instructions for jumps, and skip them. */
	while (certain && entry->insn.vector && advance(image, extent, entry))
		;
	if (can_probe(&entry->insn))
		return NULL;
	*entry = unmoved;
	entry->no_uprobe =
		entry->insn.vector
			? "it starts with a vector instruction, which a probe could corrupt, and no later one is safe"
			: "the kernel cannot probe its first instruction";
	return NULL;
}

bool entry_is_repeated_by(const struct entry *entry, __u64 target)
{
	if (entry->after_stack_check && target == entry->start)
		return false;
	return target >= entry->start && target <= entry->insn.address;
}

bool entry_is_in_exclusive_pair(const struct image *image, const struct extent *extent,
				__u64 address)
{
	for (__u64 at = address - 4;
	     !image->is_x86 && at >= extent->start && address - at <= EXCLUSIVE_MAX_BYTES;
	     at -= 4) {
		__u32 word;

		memcpy(&word, image_code(image, at).bytes, sizeof(word));
		if ((word & ARM64_EXCLUSIVE_MASK) == ARM64_EXCLUSIVE)
			return word & ARM64_EXCLUSIVE_LOADS;
	}
	return false;
}

const char *entry_choose_inside(struct image *image, struct extent *extent, __u64 address,
				struct entry *entry)
{
	*entry = (struct entry){ .start = address };
	if (!extent || region_of(image, extent)->doubt || !region_has_boundary(extent, address))
		return "it is not certain that an instruction begins there";
	if (address == extent->start)
		return entry_choose(image, extent, address, entry) ?: entry->no_uprobe;
	if (image->patches_code)
		return ENTRY_PATCHES_CODE;
	if (!decode(image, address, &entry->insn))
		return "its instruction cannot be decoded";
	if (image->binary->is_go && !image->is_x86)
		skip_restartable(image, extent, entry);
	while (entry->insn.vector && advance(image, extent, entry)) {
		if (is_branch_target(extent->region, entry->insn.address))
			return "it has only vector instructions, which a probe could corrupt";
	}
	if (entry_is_in_exclusive_pair(image, extent, entry->insn.address))
		return ENTRY_IN_ATOMIC;
	return can_probe(&entry->insn) ? NULL : "the kernel cannot probe its instruction";
}

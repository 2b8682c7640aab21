// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/code/region.h"

/* The largest function that is decoded. Memory for the work is about 20 times its size. */
#define REGION_MAX_BYTES (4 << 20)

struct step {
	struct insn insn;
	bool reached; /* from the start, by direct branches alone */
	bool has_frame;
};

struct sweep {
	struct image *image;
	const struct extent *extent;
	struct region *region;
	VEC(struct step) steps;
	bool has_indirect;
	bool has_computed;
	bool takes_labels;
	bool has_hidden_entries; /* switch cases or exception handlers */
};

static void bit_set(__u8 *bits, __u64 index)
{
	bits[index / 8] |= 1U << index % 8;
}

static bool bit_test(const __u8 *bits, __u64 index)
{
	return bits[index / 8] >> index % 8 & 1;
}

static bool is_inside(const struct sweep *sweep, __u64 address)
{
	return address >= sweep->extent->start && address < sweep->extent->end;
}

static bool is_label(const struct sweep *sweep, __u64 address)
{
	return is_inside(sweep, address) && address != sweep->extent->start;
}

static bool is_direct(const struct insn *insn)
{
	return insn->flow == FLOW_BRANCH || insn->flow == FLOW_JUMP;
}

static void doubt(struct sweep *sweep, const char *what, __u64 address)
{
	if (!sweep->region->doubt)
		sweep->region->doubt =
			xasprintf("%s at offset %#llx", what, image_offset(sweep->image, address));
}

static void decode_all(struct sweep *sweep)
{
	const __u64 start = sweep->extent->start;
	const __u64 end = sweep->extent->end;
	AUTO_FREE __u8 *literals = xcalloc((end - start) / 8 + 1, 1);
	struct registers registers = { 0 };
	struct insn insn;

	for (__u64 at = start; at < end;) {
		if (bit_test(literals, at - start)) {
			at++;
			continue;
		}
		if (!image_decode(sweep->image, at, &registers, &insn) || insn.length > end - at) {
			doubt(sweep, "its code cannot be decoded", at);
			return;
		}
		vec_push(&sweep->steps)->insn = insn;
		bit_set(sweep->region->boundaries, at - start);
		if (insn.locked)
			bit_set(sweep->region->boundaries, at + 1 - start);
		for (__u64 byte = insn.ref; byte - insn.ref < insn.literal_size; byte++) {
			if (byte > at && byte < end)
				bit_set(literals, byte - start);
		}
		sweep->has_indirect |= insn.flow == FLOW_INDIRECT;
		sweep->has_computed |= insn.flow == FLOW_INDIRECT && insn.computed;
		if (!insn_continues(&insn) || insn.flow == FLOW_CALL)
			registers.sums = 0;
		at += insn.length;
	}
}

static int compare_step(const void *key, const void *item)
{
	const struct insn *insn = &((const struct step *)item)->insn;
	__u64 address = *(const __u64 *)key;

	return address < insn->address ? -1 : address >= insn->address + insn->length;
}

/* The instruction that covers `address`, or NULL. */
static struct step *step_at(const struct sweep *sweep, __u64 address)
{
	if (!sweep->steps.count)
		return NULL;
	return bsearch(&address, sweep->steps.items, sweep->steps.count, sizeof(struct step),
		       compare_step);
}

static void mark_reached(struct sweep *sweep)
{
	struct path {
		__u64 address;
		bool has_frame;
	};
	VEC(struct path) pending = { 0 };

	vec_push(&pending)->address = sweep->extent->start;
	while (pending.count) {
		struct path path = pending.items[--pending.count];
		struct step *step = step_at(sweep, path.address);

		for (; step && step < sweep->steps.items + sweep->steps.count && !step->reached;
		     step++) {
			if (step->insn.stack_change)
				path.has_frame = step->insn.stack_change == STACK_GROWS;
			step->reached = true;
			step->has_frame = path.has_frame;
			if (is_direct(&step->insn) && is_inside(sweep, step->insn.target))
				*vec_push(&pending) =
					(struct path){ step->insn.target, path.has_frame };
			if (!insn_continues(&step->insn))
				break;
		}
	}
	vec_free(&pending);
}

/* Whether `table` starts with the distance from itself to a label. */
static bool is_offset_table(const struct sweep *sweep, __u64 table)
{
	struct code data = image_data(sweep->image, table);
	__s32 distance;

	if (data.size < sizeof(distance))
		return false;
	memcpy(&distance, data.bytes, sizeof(distance));
	return is_label(sweep, table + distance) &&
	       region_has_boundary(sweep->extent, table + distance);
}

/*
 * Whether the function takes the address of one of its labels, or of a table of them. A table of
 * offsets counts only if no jump is seen to use it, as when the sum is kept on the stack.
 */
static bool takes_labels(const struct sweep *sweep)
{
	vec_for(step, &sweep->steps) {
		const struct insn *insn = &step->insn;

		if (insn->flow != FLOW_NEXT || !insn->ref_kind)
			continue;
		if (is_label(sweep, insn->ref) ||
		    is_label(sweep, image_pointer(sweep->image, insn->ref)) ||
		    (!sweep->has_computed && insn->ref_kind == REF_ADDRESS &&
		     is_offset_table(sweep, insn->ref)))
			return true;
	}
	return false;
}

/* Whether an indirect jump stays within the function. */
static bool is_switch(const struct sweep *sweep, const struct insn *insn)
{
	if (insn->ref_kind == REF_LOAD)
		return false;
	if (insn->ref_kind == REF_TABLE) {
		/* The first cases may lie in the cold part. */
		for (__u64 i = 0; i < 4; i++) {
			if (is_label(sweep, image_pointer(sweep->image, insn->ref + 8 * i)))
				return true;
		}
	}
	return insn->computed || sweep->takes_labels;
}

static void find_hidden_entries(struct sweep *sweep)
{
	sweep->takes_labels = sweep->has_indirect && takes_labels(sweep);
	vec_for(step, &sweep->steps) {
		bool switches = step->insn.flow == FLOW_INDIRECT && is_switch(sweep, &step->insn);

		sweep->region->has_switch |= switches;
		sweep->has_hidden_entries |=
			step->reached && (switches || step->insn.flow == FLOW_CALL);
	}
}

/* Data in the middle of code often decodes without an error, but seldom makes sense. */
static void check_step(struct sweep *sweep, const struct step *step)
{
	const struct insn *insn = &step->insn;

	if (is_direct(insn) && is_inside(sweep, insn->target) &&
	    !region_has_boundary(sweep->extent, insn->target))
		doubt(sweep, "it jumps into the middle of an instruction", insn->address);
	if (insn->flow == FLOW_CALL && is_label(sweep, insn->target))
		doubt(sweep, "it calls a part of itself", insn->address);
	if (!step->reached &&
	    (insn->odd || (insn->target && !image_code(sweep->image, insn->target).size)))
		doubt(sweep, "it may hold data", insn->address);
	if (insn->ref_kind && is_label(sweep, insn->ref)) {
		const struct step *there = step_at(sweep, insn->ref);
		bool is_case = insn->ref_kind == REF_ADDRESS && sweep->region->has_switch;

		if (there && !there->reached && !(is_case && there->insn.address == insn->ref))
			doubt(sweep, "it may hold data", insn->ref);
	}
}

static void collect_edges(struct sweep *sweep)
{
	struct region *region = sweep->region;

	vec_for(step, &sweep->steps) {
		const struct insn *insn = &step->insn;

		check_step(sweep, step);
		if (!insn->padding) {
			region->last = insn->address;
			region->falls_through =
				step->reached && insn_continues(insn) && insn->flow != FLOW_CALL;
		}
		if (!is_direct(insn) && insn->flow != FLOW_RET &&
		    (insn->flow != FLOW_INDIRECT || is_switch(sweep, insn)))
			continue;
		*vec_push(&region->edges) = (struct edge){
			.address = insn->address,
			.target = insn->target,
			.flow = insn->flow,
			.insn_class = insn->insn_class,
			.refused = insn->refused,
			.live = step->reached || sweep->has_hidden_entries,
			.has_frame = step->has_frame,
		};
	}
}

struct region *region_of(struct image *image, struct extent *extent)
{
	struct sweep sweep = { .image = image, .extent = extent };

	if (extent->region)
		return extent->region;
	extent->region = sweep.region = xcalloc(1, sizeof(*sweep.region));
	if (extent->end - extent->start > REGION_MAX_BYTES) {
		sweep.region->doubt = xstrdup("it is too large to decode");
		return sweep.region;
	}
	sweep.region->boundaries = xcalloc((extent->end - extent->start) / 8 + 1, 1);
	sweep.region->falls_through = true;
	decode_all(&sweep);
	mark_reached(&sweep);
	find_hidden_entries(&sweep);
	collect_edges(&sweep);
	vec_free(&sweep.steps);
	return sweep.region;
}

bool region_has_boundary(const struct extent *extent, __u64 address)
{
	return extent->region->boundaries &&
	       bit_test(extent->region->boundaries, address - extent->start);
}

void region_free(struct region *region)
{
	if (!region)
		return;
	free(region->doubt);
	free(region->boundaries);
	vec_free(&region->edges);
	free(region);
}

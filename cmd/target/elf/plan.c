// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A call ends at a `ret` of the function or of any code that it jumps to. Sites are paired by the
 * stack pointer, so one too many costs time but is never wrong, and whole regions can be taken.
 */
#include "target/elf/plan.h"

#include "target/elf/entry.h"
#include "target/elf/region.h"

/* Chains of tail calls are followed through this many functions. */
#define WALK_MAX_REGIONS 64
#define PADDING_MAX_BYTES 64

struct visit {
	struct extent *extent;
	bool whole; /* entered in the middle, from where any of its code may be reached */
};

struct walk {
	struct planner *planner;
	struct func_plan *plan;
	struct extent *own;
	struct entry entry;
	VEC(struct visit) visits;
};

static void add_site(struct walk *walk, __u64 address, enum site_kind kind,
		     enum insn_class insn_class)
{
	*vec_push(&walk->plan->sites) = (struct site){
		.offset = image_offset(walk->planner->image, address),
		.kind = kind,
		.insn_class = insn_class,
	};
}

static void give_up(struct walk *walk, const char *what, __u64 address)
{
	if (!walk->plan->count_only)
		walk->plan->count_only = xasprintf("%s at offset %#llx", what,
						   image_offset(walk->planner->image, address));
}

static void add_edge(struct walk *walk, const struct edge *edge, enum site_kind kind)
{
	if (edge->refused)
		give_up(walk, "the kernel cannot probe its exit", edge->address);
	else
		add_site(walk, edge->address, kind, edge->insn_class);
}

/*
 * To avoid errata of the Cortex-A53, linkers move single instructions out to veneers, which have
 * no unwind record and jump straight back. Returns where one at `address` leads, or `address`.
 */
static __u64 past_veneer(struct planner *planner, __u64 address)
{
	struct registers registers = { 0 };
	struct insn moved;
	struct insn back;

	if (planner->image->is_x86 || extents_find(planner->extents, address) ||
	    !image_decode(planner->image, address, &registers, &moved) || moved.flow != FLOW_NEXT ||
	    !image_decode(planner->image, address + moved.length, &registers, &back))
		return address;
	return back.flow == FLOW_JUMP ? back.target : address;
}

/* Queues the code at `address`. False if it cannot be followed. */
static bool follow(struct walk *walk, __u64 address)
{
	struct planner *planner = walk->planner;
	struct extent *extent;
	struct region *region;
	bool whole;

	if (image_is_stub(planner->image, address))
		return false;
	extent = extents_find(planner->extents, address);
	if (!extent)
		return false;
	region = region_of(planner->image, extent);
	if (region->doubt || !region_has_boundary(extent, address))
		return false;
	whole = address != extent->start;
	if (region->walk == planner->walks && (region->walked_whole || !whole))
		return true;
	if (region->walk != planner->walks && walk->visits.count >= WALK_MAX_REGIONS)
		return false;
	region->walk = planner->walks;
	region->walked_whole = whole;
	*vec_push(&walk->visits) = (struct visit){ .extent = extent, .whole = whole };
	return true;
}

static void end_at_jump(struct walk *walk, const struct edge *edge)
{
	const struct image *image = walk->planner->image;
	const struct extent *extent = extents_find(walk->planner->extents, edge->target);
	bool is_start =
		!extent || extent->start == edge->target || image_is_stub(image, edge->target);
	struct registers registers = { 0 };
	struct insn there;

	/* A probe on a conditional jump fires either way, so it goes where the jump leads. */
	if (edge->flow == FLOW_JUMP)
		add_edge(walk, edge, SITE_JUMP);
	else if (is_start && image_decode(image, edge->target, &registers, &there) &&
		 !there.vector && !there.refused)
		add_site(walk, edge->target, SITE_JUMP, there.insn_class);
	else
		give_up(walk, "a conditional jump cannot be followed", edge->address);
}

/* A jump to the start from another function is a new call; from a part of this one, a loop. */
static bool is_own_code(const struct walk *walk, const struct extent *extent)
{
	return extent == walk->own || !extent->symbol || extent->symbol->cold;
}

static void walk_edge(struct walk *walk, const struct extent *extent, const struct edge *edge)
{
	if (edge->flow == FLOW_RET) {
		add_edge(walk, edge, SITE_RET);
	} else if (edge->flow == FLOW_INDIRECT) {
		add_edge(walk, edge, SITE_JUMP);
	} else if (is_own_code(walk, extent) && entry_is_repeated_by(&walk->entry, edge->target) &&
		   (extent != walk->own || edge->address >= walk->entry.start)) {
		walk->plan->loops = true;
		add_edge(walk, edge, SITE_AGAIN);
	} else if ((edge->target < extent->start || edge->target >= extent->end) &&
		   !follow(walk, past_veneer(walk->planner, edge->target))) {
		end_at_jump(walk, edge);
	}
}

/* Hand-written code can run on into the next function, across its alignment. */
static void follow_fall_through(struct walk *walk, __u64 end)
{
	struct registers registers = { 0 };
	struct insn insn;

	for (__u64 at = end; at < end + PADDING_MAX_BYTES && !follow(walk, at); at += insn.length) {
		if (!image_decode(walk->planner->image, at, &registers, &insn) || !insn.padding)
			return;
	}
}

/* Only a switch's table may lead to the cold part. */
static void follow_cold_parts(struct walk *walk, const struct symbol *symbol)
{
	size_t length = strlen(symbol->name);

	vec_for(part, &walk->planner->extents->cold_parts) {
		const struct symbol *cold = *part;
		bool same_file =
			!symbol->source || !cold->source || !strcmp(symbol->source, cold->source);

		if (!strncmp(cold->name, symbol->name, length) &&
		    !strncmp(cold->name + length, ".cold", 5) && same_file)
			follow(walk, cold->address);
	}
}

static void walk_region(struct walk *walk, struct visit visit)
{
	const struct extent *extent = visit.extent;
	const struct region *region = extent->region;
	bool whole = visit.whole || (extent->symbol && extent->symbol->cold);

	vec_for(edge, &region->edges) {
		if (edge->live || whole)
			walk_edge(walk, extent, edge);
	}
	if (region->falls_through)
		follow_fall_through(walk, extent->end);
	if (region->has_switch && extent->symbol)
		follow_cold_parts(walk, extent->symbol);
}

static int compare_sites(const void *a, const void *b)
{
	const struct site *left = a;
	const struct site *right = b;

	return COMPARE(left->offset, right->offset) ?: COMPARE(left->kind, right->kind);
}

static void sort_sites(struct func_plan *plan)
{
	size_t kept = 0;

	vec_sort(&plan->sites, compare_sites);
	vec_for(site, &plan->sites) {
		if (!kept || plan->sites.items[kept - 1].offset != site->offset)
			plan->sites.items[kept++] = *site;
	}
	plan->sites.count = kept;
}

static void find_sites(struct walk *walk)
{
	struct func_plan *plan = walk->plan;

	walk->planner->walks++;
	if (!walk->own) {
		plan->count_only =
			xstrdup("neither its symbol nor an unwind record gives its size");
	} else if (walk->own->region->doubt) {
		plan->count_only = xstrdup(walk->own->region->doubt);
		vec_for(edge, &walk->own->region->edges)
			plan->loops |=
				edge->live && entry_is_repeated_by(&walk->entry, edge->target);
	} else if (!follow(walk, walk->entry.start)) {
		plan->count_only = xstrdup("it is a stub that leads to another file");
	}
	for (size_t i = 0; i < walk->visits.count; i++)
		walk_region(walk, walk->visits.items[i]);
	vec_free(&walk->visits);
	sort_sites(plan);
}

static void explain(const struct func_plan *plan, struct target *target)
{
	if (plan->count_only)
		notes_add(&target->notes, "count_only", "only its calls are counted: %s",
			  plan->count_only);
	vec_for(site, &plan->sites) {
		if (site->kind == SITE_JUMP) {
			notes_add(
				&target->notes, "excludes_tail_call",
				"it can end in a jump through a pointer or to another file; the cost of what it jumps to is left out");
			return;
		}
	}
}

static void plan_free(void *detail)
{
	struct func_plan *plan = detail;

	binary_release(plan->binary);
	vec_free(&plan->sites);
	free(plan->count_only);
	free(plan);
}

void plan_function(struct planner *planner, __u64 address, bool goroutine, struct target *target)
{
	struct func_plan *plan = xcalloc(1, sizeof(*plan));
	struct walk walk = { .planner = planner, .plan = plan };
	struct image *image = planner->image;

	plan->binary = binary_hold(image->binary);
	plan->goroutine = goroutine;
	target->detail = plan;
	target->detail_free = plan_free;
	if (target->error)
		return;
	walk.own = extents_find(planner->extents, address);
	target->error = xstrdup(entry_choose(image, walk.own, address, &walk.entry));
	if (target->error)
		return;
	plan->entry = image_offset(image, walk.entry.insn.address);
	plan->skipped = walk.entry.skipped;
	plan->entry_class = walk.entry.insn.insn_class;

	find_sites(&walk);
	if (plan->count_only || (!planner->exits && !plan->loops))
		vec_free(&plan->sites);
	if (plan->count_only && plan->loops)
		target->error = xasprintf("its calls cannot be told from its loop, because %s",
					  plan->count_only);
	else if (planner->exits)
		explain(plan, target);
}

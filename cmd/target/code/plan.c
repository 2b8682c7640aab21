// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A call ends at a `ret` of the function, or of code that it jumps to if nothing else runs that
 * code. Any other jump out of the function ends the call on the spot. Sites are paired by the stack
 * pointer, so one too many costs time but is never wrong, and whole regions can be taken.
 */
#include "target/code/plan.h"

#include "target/code/branch.h"
#include "target/code/entry.h"
#include "target/elf/names.h"
#include "target/code/parts.h"
#include "target/code/region.h"
#include "target/code/sharing.h"

/* Chains of tail calls are followed through this many functions. */
#define WALK_MAX_REGIONS 64
#define COUNT_POINT_MAX_INSNS 64
#define CALLEES_NAMED 4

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
	VEC(char *) left_out; /* what its jumps lead to, in words */
	bool can_name_callee; /* some of that could be selected, and would then be followed */
};

static void give_up(struct walk *walk, const char *what, __u64 address)
{
	if (!walk->plan->count_only)
		walk->plan->count_only = xasprintf("%s at offset %#llx", what,
						   image_offset(walk->planner->image, address));
}

static struct site *add_site(struct walk *walk, const struct edge *edge, enum site_kind kind)
{
	struct site *site = vec_push(&walk->plan->sites);

	if (edge->refused)
		give_up(walk, "the kernel cannot probe its exit", edge->address);
	site->offset = image_offset(walk->planner->image, edge->address);
	site->kind = kind;
	site->insn_class = edge->insn_class;
	return site;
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
	if (!extent || (!extent_is_part(planner->extents, extent) &&
			!sharing_allows_probes(planner->extents, extent)))
		return false;
	/* Go's two calling conventions find a call's frame in different ways. */
	if (extent->symbol && extent != walk->own &&
	    extent->symbol->goroutine != walk->plan->goroutine)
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

static char *describe_callee(struct walk *walk, const struct edge *edge)
{
	struct image *image = walk->planner->image;
	bool is_indirect = edge->flow == FLOW_INDIRECT;
	const struct extent *extent;

	if (is_indirect || image_is_stub(image, edge->target))
		return xstrdup(image_import(image, is_indirect ? edge->address : edge->target)
				       ?: "a function behind a pointer");
	extent = extents_find(walk->planner->extents, edge->target);
	if (extent && extent->symbol) {
		walk->can_name_callee |= !extent->selected;
		return names_display(extent->symbol);
	}
	if (!image_code(image, edge->target).size)
		return xstrdup("code outside the file");
	return xasprintf("the code at offset %#llx", image_offset(image, edge->target));
}

static void leave_out_callee(struct walk *walk, const struct edge *edge)
{
	AUTO_FREE char *callee = describe_callee(walk, edge);

	vec_for(known, &walk->left_out) {
		if (!strcmp(*known, callee))
			return;
	}
	if (walk->left_out.count <= CALLEES_NAMED)
		*vec_push(&walk->left_out) = take_ptr(callee);
}

/* A conditional jump leaves the function when it is taken, or with `untaken` when it is not. */
static void end_at_jump(struct walk *walk, const struct edge *edge, bool untaken)
{
	const struct image *image = walk->planner->image;
	struct site *site = add_site(walk, edge, SITE_JUMP);
	struct code code = image_code(image, edge->address);
	struct registers registers = { 0 };
	struct insn insn;

	leave_out_callee(walk, edge);
	site->conditional = edge->flow == FLOW_BRANCH;
	if (!site->conditional || !image_decode(image, edge->address, &registers, &insn))
		return;
	code.size = insn.length;
	if (!(image->is_x86 ? x86_branch_test : arm64_branch_test)(code, &site->test))
		give_up(walk, "a conditional jump cannot be followed", edge->address);
	site->runs_on = untaken;
	if (untaken)
		site->test.taken = ~site->test.taken;
}

/* A jump to the start from another function is a new call; from a part of this one, a loop. */
static bool is_own_code(const struct walk *walk, const struct extent *extent)
{
	return extent == walk->own || !extent->symbol ||
	       extent_is_part(walk->planner->extents, extent);
}

/* Whether a chain of tail calls that the probes would follow leads from `from` to `to`. */
static bool leads_to(struct planner *planner, struct extent *from, const struct extent *to)
{
	struct extent *seen[WALK_MAX_REGIONS] = { from };
	size_t count = 1;

	for (size_t i = 0; i < count; i++) {
		if (!extent_is_part(planner->extents, seen[i]) &&
		    !sharing_allows_probes(planner->extents, seen[i]))
			continue;
		vec_for(edge, &region_of(planner->image, seen[i])->edges) {
			bool leaves =
				edge->flow != FLOW_RET && edge->flow != FLOW_INDIRECT &&
				(edge->target < seen[i]->start || edge->target >= seen[i]->end);
			struct extent *next =
				leaves ? extents_find(planner->extents, edge->target) : NULL;

			if (next == to)
				return true;
			for (size_t j = 0; next && j < count; j++)
				next = seen[j] == next ? NULL : next;
			if (next && count < WALK_MAX_REGIONS)
				seen[count++] = next;
		}
	}
	return false;
}

/*
 * A call that came round to its own entry would look like one that never returned. Every cycle has
 * a jump to a lower address, and all calls end at that.
 */
static bool closes_cycle(struct planner *planner, const struct extent *from, __u64 address)
{
	struct extent *to = address < from->start ? extents_find(planner->extents, address) : NULL;

	return to && to->start == address && from->symbol && to->symbol &&
	       !extent_is_part(planner->extents, from) && !extent_is_part(planner->extents, to) &&
	       leads_to(planner, to, from);
}

static void walk_edge(struct walk *walk, const struct extent *extent, const struct edge *edge)
{
	bool is_direct = edge->flow != FLOW_INDIRECT;
	bool leaves = edge->target < extent->start || edge->target >= extent->end;

	if (edge->flow == FLOW_RET) {
		add_site(walk, edge, SITE_RET)->starts_function = edge->address == extent->start;
	} else if (is_direct && entry_is_repeated_by(&walk->entry, edge->target) &&
		   is_own_code(walk, extent) &&
		   (extent != walk->own || edge->address >= walk->entry.start)) {
		walk->plan->loops = true;
		add_site(walk, edge, SITE_AGAIN);
	} else if (!is_direct ||
		   (leaves && (closes_cycle(walk->planner, extent, edge->target) ||
			       !follow(walk, past_veneer(walk->planner, edge->target))))) {
		end_at_jump(walk, edge, false);
	}
}

/* The call ends at the last instruction of the extent, which stands for a jump to `next`. */
static void end_before(struct walk *walk, const struct extent *extent, __u64 next)
{
	struct registers registers = { 0 };
	struct insn last;

	if (!image_decode(walk->planner->image, extent->region->last ?: extent->start, &registers,
			  &last))
		return;
	end_at_jump(walk,
		    &(struct edge){ .address = last.address,
				    .target = next,
				    .flow = last.flow,
				    .insn_class = last.insn_class,
				    .refused = last.refused || last.vector },
		    true);
}

/* Hand-written code can run on into the next function, across its alignment. */
static void follow_fall_through(struct walk *walk, const struct extent *extent)
{
	struct registers registers = { 0 };
	struct insn insn;

	for (__u64 at = extent->end; at < extent->end + PADDING_MAX_BYTES; at += insn.length) {
		if (extents_find(walk->planner->extents, at)) {
			if (!follow(walk, at))
				end_before(walk, extent, at);
			return;
		}
		if (!image_decode(walk->planner->image, at, &registers, &insn) || !insn.padding)
			return;
	}
}

/* Only a switch's table or an exception may lead to a part, so parts are also found by name. */
static void follow_parts(struct walk *walk, const struct symbol *symbol)
{
	struct extents *extents = walk->planner->extents;
	const struct symbol *part;

	for (size_t i = 0; (part = extents_suffixed(extents, symbol->name, i)); i++) {
		bool same_file =
			!symbol->source || !part->source || !strcmp(symbol->source, part->source);

		if (same_file && code_role_at(extents, part->address) == ROLE_PART)
			follow(walk, part->address);
	}
}

static void walk_region(struct walk *walk, struct visit visit)
{
	const struct extent *extent = visit.extent;
	const struct region *region = extent->region;
	bool whole = visit.whole || extent_is_part(walk->planner->extents, extent);

	vec_for(edge, &region->edges) {
		if (edge->live || whole)
			walk_edge(walk, extent, edge);
	}
	if (region->falls_through)
		follow_fall_through(walk, extent);
	if (extent->symbol)
		follow_parts(walk, extent->symbol);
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
		struct site *last = kept ? &plan->sites.items[kept - 1] : NULL;

		if (!last || last->offset != site->offset || last->kind != site->kind) {
			plan->sites.items[kept++] = *site;
			continue;
		}
		/* A last instruction can leave both by its jump and by running on. */
		last->test.taken |= site->test.taken;
		last->runs_on |= site->runs_on;
	}
	plan->sites.count = kept;
}

/* Whether any branch that the call can take leads to an address after `from`, up to `to`. */
static bool is_branched_into(const struct walk *walk, __u64 from, __u64 to)
{
	vec_for(visit, &walk->visits) {
		vec_for(edge, &visit->extent->region->edges) {
			if (edge->target > from && edge->target <= to)
				return true;
		}
	}
	return false;
}

/* A call on the way might not return, and a probe on one can upset a shadow stack. */
static void find_count_point(struct walk *walk)
{
	const struct image *image = walk->planner->image;
	struct registers registers = { 0 };
	struct insn insn = walk->entry.insn;

	if (insn.insn_class == INSN_EMULATED || walk->plan->count_only || walk->plan->loops ||
	    walk->own->region->has_switch || image->binary->is_go)
		return;
	for (int i = 0; insn.insn_class != INSN_EMULATED; i++) {
		__u64 next = insn.address + insn.length;

		if (i == COUNT_POINT_MAX_INSNS || insn.flow != FLOW_NEXT ||
		    next >= walk->own->end || !image_decode(image, next, &registers, &insn))
			return;
	}
	if (insn.flow != FLOW_CALL && !insn.refused && !insn.vector &&
	    !is_branched_into(walk, walk->entry.insn.address, insn.address))
		walk->plan->count_point = image_offset(image, insn.address);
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
	find_count_point(walk);
	vec_free(&walk->visits);
	sort_sites(plan);
}

static void explain(const struct walk *walk, struct target *target)
{
	const struct func_plan *plan = walk->plan;
	AUTO_FREE char *callees = NULL;
	AUTO_FREE char *remedy = NULL;

	if (plan->count_only)
		notes_add(&target->notes, NOTE_COUNT_ONLY, "only its calls are counted: %s",
			  plan->count_only);
	if (plan->count_only || !walk->left_out.count)
		return;
	for (size_t i = 0; i < walk->left_out.count; i++) {
		AUTO_FREE char *earlier = callees;

		callees = xasprintf("%s%s%s", earlier ?: "",
				    !i				   ? ""
				    : i + 1 < walk->left_out.count ? ", "
								   : " or ",
				    i < CALLEES_NAMED ? walk->left_out.items[i] : "others");
	}
	remedy = xasprintf("; to include it, %s%s%s",
			   walk->can_name_callee ? "name the callee too" : "",
			   walk->can_name_callee && !plan->binary->is_go ? ", or " : "",
			   plan->binary->is_go ? "" : "use 'exit fast'");
	notes_add(&target->notes, NOTE_EXCLUDES_TAIL_CALL,
		  "it can end in a jump to %s, whose cost is left out%s", callees,
		  walk->can_name_callee || !plan->binary->is_go ? remedy : "");
}

static void walk_clear(struct walk *walk)
{
	vec_for(callee, &walk->left_out)
		free(*callee);
	vec_free(&walk->left_out);
}

static void plan_free(void *detail)
{
	struct func_plan *plan = detail;

	binary_release(plan->binary);
	vec_free(&plan->sites);
	vec_for(point, &plan->points)
		binary_release(point->binary);
	vec_free(&plan->points);
	free(plan->count_only);
	free(plan);
}

void plan_select(struct planner *planner, __u64 address)
{
	struct extent *extent = extents_find(planner->extents, address);

	if (extent)
		extent->selected = true;
}

struct func_plan *plan_new(struct binary *binary, struct target *target)
{
	struct func_plan *plan = xcalloc(1, sizeof(*plan));

	plan->binary = binary_hold(binary);
	target->detail = plan;
	target->detail_free = plan_free;
	return plan;
}

void plan_function(struct planner *planner, __u64 address, bool goroutine, struct target *target)
{
	struct image *image = planner->image;
	struct func_plan *plan = plan_new(image->binary, target);
	AUTO(walk_clear) struct walk walk = { .planner = planner, .plan = plan };

	plan->goroutine = goroutine;
	if (target->error)
		return;
	walk.own = extents_find(planner->extents, address);
	plan->size = walk.own ? walk.own->end - address : 0;
	target->error = xstrdup(entry_choose(image, walk.own, address, &walk.entry));
	if (target->error)
		return;
	plan->not_called = code_role_at(planner->extents, address) != ROLE_FUNCTION;
	plan->entry = image_offset(image, walk.entry.insn.address);
	plan->no_uprobe = walk.entry.no_uprobe;
	plan->skipped = walk.entry.skipped;
	plan->entry_class = walk.entry.insn.insn_class;
	plan->entry_calls = walk.entry.insn.flow == FLOW_CALL;

	find_sites(&walk);
	if (plan->count_only || (!planner->exits && !plan->loops))
		vec_free(&plan->sites);
	if (plan->count_only && plan->loops)
		target->error = xasprintf("its calls cannot be told from its loop, because %s",
					  plan->count_only);
	else if (planner->exits)
		explain(&walk, target);
}

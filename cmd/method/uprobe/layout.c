// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/layout.h"

#include <stdint.h>

_Static_assert(INSN_CLASSES == HIT_FAST && INSN_RET == HIT_RET,
	       "a class of instruction is a kind of hit");

/* One function's need for a probe on one instruction. */
struct claim {
	const struct binary *binary;
	__u64 offset;
	__u32 func;
	const struct site *site; /* NULL for the entry or the count point */
	bool is_count_point;
	const struct span_point *point; /* in place of all those, for a span */
};

struct builder {
	struct probed_func *funcs;
	VEC(struct claim) claims;
	/* By function. */
	__u32 *parent; /* a union-find forest of groups */
	bool *shared; /* for the root of a group */
	__u64 *reach;
};

void probed_func_leave_out(struct probed_func *func, char *why)
{
	func->pairing = PAIR_LEFT_OUT;
	if (func->error)
		free(why);
	else
		func->error = why;
}

void probed_func_count_only(struct probed_func *func, char *why)
{
	AUTO_FREE char *reason = why;

	if (func->plan->loops) {
		probed_func_leave_out(
			func,
			xasprintf(
				"it branches back to its entry, so its calls cannot be counted without its exits, and %s",
				reason));
	} else if (func->pairing > PAIR_NONE) {
		func->pairing = PAIR_NONE;
		func->count_only = take_ptr(reason);
	}
}

bool probed_func_is_instant(const struct probed_func *func)
{
	if (func->pairing != PAIR_SITES)
		return false;
	vec_for(site, &func->plan->sites) {
		if (site->offset == func->plan->entry && site->kind != SITE_AGAIN &&
		    !site->conditional)
			return true;
	}
	return false;
}

unsigned int probed_func_hit_kind(const struct probed_func *func)
{
	if (func->emulated_rets)
		return HIT_EMULATED_RET;
	if (func->idle)
		return HIT_IDLE + func->plan->entry_class;
	return func->plan->entry_class + (func->pairing == PAIR_RETURN ? HIT_FAST : 0);
}

unsigned int probed_func_window(const struct probed_func *func)
{
	return probed_func_is_instant(func) ? INSN_RET : probed_func_hit_kind(func);
}

static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left;
	const struct claim *b = right;

	return COMPARE((uintptr_t)a->binary, (uintptr_t)b->binary)
		       ?: COMPARE(a->offset, b->offset)
		       ?: COMPARE(a->is_count_point, b->is_count_point)
		       ?: COMPARE(a->func, b->func);
}

/* A count point is a point of its own even on an exit, since the two are never probed together. */
static bool same_place(const struct claim *a, const struct claim *b)
{
	return a->binary == b->binary && a->offset == b->offset && !a->is_count_point &&
	       !b->is_count_point;
}

static void claim_entries(struct builder *builder, size_t first, size_t end)
{
	size_t kept = 0;

	for (size_t i = first; i < end; i++) {
		const struct func_plan *plan = builder->funcs[i].plan;

		if (builder->funcs[i].pairing != PAIR_LEFT_OUT && !plan->points.count)
			*vec_push(&builder->claims) =
				(struct claim){ plan->binary, plan->entry, .func = i };
	}
	vec_sort(&builder->claims, compare_claims);
	vec_for(claim, &builder->claims) {
		const struct claim *earlier = kept ? &builder->claims.items[kept - 1] : NULL;

		if (earlier && same_place(earlier, claim))
			probed_func_leave_out(
				&builder->funcs[claim->func],
				xasprintf(
					"it has its first probe in common with %s, whose row counts the calls of both",
					builder->funcs[earlier->func].target->name));
		else
			builder->claims.items[kept++] = *claim;
	}
	builder->claims.count = kept;
}

static void claim_sites(struct builder *builder, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++) {
		const struct func_plan *plan = builder->funcs[i].plan;

		if (builder->funcs[i].wants_count_point && builder->funcs[i].pairing &&
		    plan->count_point)
			*vec_push(&builder->claims) =
				(struct claim){ plan->binary, plan->count_point, i,
						.is_count_point = true };
		if (builder->funcs[i].pairing != PAIR_SITES)
			continue;
		vec_for(site, &plan->sites)
			*vec_push(&builder->claims) =
				(struct claim){ plan->binary, site->offset, i, .site = site };
	}
}

/* A point can end one span and begin one. A function's points serve no span. */
static bool claims_clash(const struct builder *builder, const struct claim *span,
			 const struct claim *other)
{
	if (other->func == span->func || builder->funcs[other->func].pairing == PAIR_LEFT_OUT)
		return false;
	if (!other->point)
		return true;
	/* Under a budget, the probes of each come and go by themselves. */
	return other->func < span->func && (other->point->is_end == span->point->is_end ||
					    builder->funcs[span->func].wants_count_point);
}

static void leave_out_clashes(struct builder *builder)
{
	const struct claim *end = builder->claims.items + builder->claims.count;
	const struct claim *first = builder->claims.items;

	vec_for(claim, &builder->claims) {
		first = same_place(first, claim) ? first : claim;
		for (const struct claim *other = first;
		     claim->point && other < end && same_place(other, claim); other++) {
			if (claims_clash(builder, claim, other))
				probed_func_leave_out(
					&builder->funcs[claim->func],
					xasprintf(
						"it has a probe in common with %s; measure them in separate runs",
						builder->funcs[other->func].target->name));
		}
	}
}

static void claim_spans(struct builder *builder, size_t first, size_t end)
{
	size_t kept = 0;

	for (size_t i = first; i < end; i++) {
		enum pairing pairing = builder->funcs[i].pairing;

		for (size_t n = 0; pairing && n < builder->funcs[i].plan->points.count; n++) {
			const struct span_point *point = &builder->funcs[i].plan->points.items[n];

			if (!point->is_end || pairing == PAIR_SITES)
				*vec_push(&builder->claims) =
					(struct claim){ point->binary, point->offset, i,
							.point = point };
		}
	}
	vec_sort(&builder->claims, compare_claims);
	leave_out_clashes(builder);
	vec_for(claim, &builder->claims) {
		if (builder->funcs[claim->func].pairing != PAIR_LEFT_OUT)
			builder->claims.items[kept++] = *claim;
	}
	builder->claims.count = kept;
}

static __u32 group_of(struct builder *builder, __u32 func)
{
	while (builder->parent[func] != func) {
		builder->parent[func] = builder->parent[builder->parent[func]];
		func = builder->parent[func];
	}
	return func;
}

static void join_groups(struct builder *builder, __u32 one, __u32 other)
{
	one = group_of(builder, one);
	other = group_of(builder, other);
	if (one == other)
		return;
	builder->parent[other] = one;
	builder->shared[one] = true;
}

static __u16 entry_flags(const struct probed_func *func)
{
	if (func->pairing == PAIR_NONE)
		return POINT_ENTRY;
	if (func->pairing == PAIR_RETURN)
		return POINT_ENTRY | POINT_OPENS | POINT_FAST;
	return POINT_ENTRY | POINT_OPENS | (func->plan->loops ? POINT_LOOPS : 0);
}

/* A site that several functions share is in the code of the one that starts last before it. */
static bool is_nearer(const struct claim *claim, const struct probed_func *one,
		      const struct probed_func *other)
{
	return claim->offset - one->plan->entry < claim->offset - other->plan->entry;
}

static void add_claim(struct builder *builder, struct point *point, const struct claim *claim)
{
	static const __u16 site_flags[] = {
		[SITE_RET] = POINT_EXIT | POINT_RETURNS,
		[SITE_JUMP] = POINT_EXIT,
		[SITE_AGAIN] = POINT_AGAIN,
	};
	const struct probed_func *func = &builder->funcs[claim->func];

	if (!claim->site) {
		point->flags |= entry_flags(func) | (func->emulated_rets ? POINT_EMULATE_RET : 0);
		point->target = claim->func;
		point->hit_kind = probed_func_hit_kind(func);
		point->window = point->baseline = probed_func_window(func);
		point->mode = func->idle ? POINT_IDLE : POINT_LIVE;
	} else {
		point->flags |= site_flags[claim->site->kind] |
				(claim->site->starts_function ? POINT_STARTS : 0);
		if (!(point->flags & POINT_ENTRY)) {
			point->hit_kind = claim->site->insn_class;
			if (is_nearer(claim, func, &builder->funcs[point->target]))
				point->target = claim->func;
		}
		if (claim->site->conditional) {
			point->flags |= POINT_CONDITIONAL;
			point->test = claim->site->test;
		}
		if (claim->site->kind != SITE_AGAIN)
			builder->reach[claim->func] |= 1ULL << point->bit;
	}
	if (func->plan->goroutine)
		point->flags |= POINT_GO;
	else if (func->plan->binary->is_go && func->pairing == PAIR_SITES)
		point->flags |= POINT_GO_ASSEMBLY;
	if (func->pairing != PAIR_SITES)
		return;
	if (point->group == UINT32_MAX)
		point->group = claim->func;
	join_groups(builder, point->group, claim->func);
}

static void add_span_claim(const struct builder *builder, struct point *point,
			   const struct claim *claim)
{
	const struct probed_func *func = &builder->funcs[claim->func];

	point->flags |= POINT_SPAN | (claim->point->goroutine ? POINT_GO : 0);
	if (claim->point->is_end) {
		point->hit_kind =
			point->flags & POINT_ENTRY ? point->hit_kind : claim->point->insn_class;
		point->flags |= POINT_EXIT;
		point->group = claim->func;
		return;
	}
	point->flags |= entry_flags(func) | (func->plan->in_one_function ? POINT_ONE_FUNCTION : 0);
	point->target = claim->func;
	point->reach = claim->point->place;
	point->hit_kind = point->window = claim->point->insn_class;
	point->baseline = probed_func_window(func);
}

static void make_count_point(struct point *point)
{
	point->flags = POINT_COUNTS_ONLY;
	point->mode = POINT_IDLE;
	point->hit_kind = HIT_IDLE + INSN_EMULATED;
}

static void make_points(struct builder *builder, struct layout *layout, struct point_ranges *ranges)
{
	const struct claim *previous = NULL;
	struct point_range *range = NULL;
	struct point *point = NULL;

	vec_for(claim, &builder->claims) {
		struct point_extra *extra;

		if (!previous || previous->binary != claim->binary) {
			range = vec_push(ranges);
			*range = (struct point_range){ .binary = claim->binary,
						       .first = layout->points.count };
		}
		if (!previous || !same_place(previous, claim)) {
			point = vec_push(&layout->points);
			point->bit = range->count++ % 64;
			point->group = UINT32_MAX;
			point->target = claim->func;
			point->file = (ranges->count - 1) % FILE_BITS;
			*vec_push(&layout->offsets) = claim->offset;
			vec_push(&layout->extras);
		}
		extra = &layout->extras.items[layout->points.count - 1];
		if (!claim->site && !(claim->point && claim->point->is_end)) {
			builder->funcs[claim->func].counted_at = layout->points.count - 1;
			extra->places = claim->point ? &claim->point->places
						     : &builder->funcs[claim->func].plan->places;
		}
		if (claim->point && !extra->places)
			extra->places = &claim->point->places;
		if (claim->point && claim->point->semaphore)
			extra->semaphore = claim->point->semaphore;
		if (claim->is_count_point)
			make_count_point(point);
		else if (claim->point)
			add_span_claim(builder, point, claim);
		else
			add_claim(builder, point, claim);
		previous = claim;
	}
}

/* Groups and reaches are known only once every claim has been seen. */
static void finish_point(struct builder *builder, struct point *point)
{
	if (point->flags & POINT_SPAN)
		return;
	if (point->flags & POINT_ENTRY)
		point->reach = builder->reach[point->target];
	if (point->group == UINT32_MAX)
		return;
	point->group = group_of(builder, point->group);
	if (builder->shared[point->group])
		point->flags |= POINT_SHARED;
}

void layout_add(struct layout *layout, struct probed_func *funcs, size_t first, size_t end,
		struct point_ranges *ranges)
{
	AUTO_FREE __u32 *parent = xcalloc(end, sizeof(*parent));
	AUTO_FREE bool *shared = xcalloc(end, sizeof(*shared));
	AUTO_FREE __u64 *reach = xcalloc(end, sizeof(*reach));
	struct builder builder = {
		.funcs = funcs, .parent = parent, .shared = shared, .reach = reach
	};
	size_t first_point = layout->points.count;

	for (size_t i = first; i < end; i++)
		parent[i] = i;
	claim_entries(&builder, first, end);
	claim_sites(&builder, first, end);
	claim_spans(&builder, first, end);
	make_points(&builder, layout, ranges);
	for (size_t i = first_point; i < layout->points.count; i++)
		finish_point(&builder, &layout->points.items[i]);
	vec_free(&builder.claims);
}

void layout_clear(struct layout *layout)
{
	vec_free(&layout->points);
	vec_free(&layout->offsets);
	vec_free(&layout->extras);
}

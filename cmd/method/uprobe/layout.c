// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/layout.h"

#include <stdint.h>

_Static_assert(INSN_CLASSES == TOLL_FAST && INSN_RET == TOLL_RET,
	       "a class of instruction is a kind of toll");

/* One subject's interest in one instruction. */
struct claim {
	const struct binary *binary;
	__u64 offset;
	__u32 subject;
	const struct site *site; /* NULL for the entry */
};

struct builder {
	struct subject *subjects;
	VEC(struct claim) claims;
	/* By subject. */
	__u32 *parent; /* a union-find forest of groups */
	bool *shared; /* for the root of a group */
	__u64 *reach;
};

void subject_leave_out(struct subject *subject, char *why)
{
	subject->pairing = PAIR_LEFT_OUT;
	if (subject->error)
		free(why);
	else
		subject->error = why;
}

void subject_count_only(struct subject *subject, char *why)
{
	AUTO_FREE char *reason = why;

	if (subject->plan->loops) {
		subject_leave_out(
			subject,
			xasprintf(
				"it branches back to its entry, so its calls cannot be counted without its exits, and %s",
				reason));
	} else if (subject->pairing > PAIR_NONE) {
		subject->pairing = PAIR_NONE;
		subject->count_only = take_ptr(reason);
	}
}

bool subject_is_instant(const struct subject *subject)
{
	if (subject->pairing != PAIR_SITES)
		return false;
	vec_for(site, &subject->plan->sites) {
		if (site->offset == subject->plan->entry && site->kind != SITE_AGAIN &&
		    !site->conditional)
			return true;
	}
	return false;
}

unsigned int subject_toll(const struct subject *subject)
{
	return subject->plan->entry_class + (subject->pairing == PAIR_RETURN ? TOLL_FAST : 0);
}

unsigned int subject_window(const struct subject *subject)
{
	return subject_is_instant(subject) ? INSN_RET : subject_toll(subject);
}

static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left;
	const struct claim *b = right;

	return COMPARE((uintptr_t)a->binary, (uintptr_t)b->binary)
		       ?: COMPARE(a->offset, b->offset)
		       ?: COMPARE(a->subject, b->subject);
}

static bool same_place(const struct claim *a, const struct claim *b)
{
	return a->binary == b->binary && a->offset == b->offset;
}

static void claim_entries(struct builder *builder, size_t first, size_t end)
{
	size_t kept = 0;

	for (size_t i = first; i < end; i++) {
		const struct func_plan *plan = builder->subjects[i].plan;

		if (builder->subjects[i].pairing != PAIR_LEFT_OUT)
			*vec_push(&builder->claims) =
				(struct claim){ plan->binary, plan->entry, i, NULL };
	}
	vec_sort(&builder->claims, compare_claims);
	vec_for(claim, &builder->claims) {
		const struct claim *earlier = kept ? &builder->claims.items[kept - 1] : NULL;

		if (earlier && same_place(earlier, claim))
			subject_leave_out(
				&builder->subjects[claim->subject],
				xasprintf(
					"it has its first probe in common with %s, whose row counts the calls of both",
					builder->subjects[earlier->subject].target->name));
		else
			builder->claims.items[kept++] = *claim;
	}
	builder->claims.count = kept;
}

static void claim_sites(struct builder *builder, size_t first, size_t end)
{
	for (size_t i = first; i < end; i++) {
		const struct func_plan *plan = builder->subjects[i].plan;

		if (builder->subjects[i].pairing != PAIR_SITES)
			continue;
		vec_for(site, &plan->sites)
			*vec_push(&builder->claims) =
				(struct claim){ plan->binary, site->offset, i, site };
	}
	vec_sort(&builder->claims, compare_claims);
}

static __u32 group_of(struct builder *builder, __u32 subject)
{
	while (builder->parent[subject] != subject) {
		builder->parent[subject] = builder->parent[builder->parent[subject]];
		subject = builder->parent[subject];
	}
	return subject;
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

static __u16 entry_flags(const struct subject *subject)
{
	if (subject->pairing == PAIR_NONE)
		return POINT_ENTRY;
	if (subject->pairing == PAIR_RETURN)
		return POINT_ENTRY | POINT_OPENS | POINT_FAST;
	return POINT_ENTRY | POINT_OPENS | (subject->plan->loops ? POINT_LOOPS : 0);
}

/* A site that several functions share is in the code of the one that starts last before it. */
static bool is_nearer(const struct claim *claim, const struct subject *one,
		      const struct subject *other)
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
	const struct subject *subject = &builder->subjects[claim->subject];

	if (!claim->site) {
		point->flags |= entry_flags(subject);
		point->target = claim->subject;
		point->toll = subject_toll(subject);
		point->window = subject_window(subject);
	} else {
		point->flags |= site_flags[claim->site->kind];
		if (!(point->flags & POINT_ENTRY)) {
			point->toll = claim->site->insn_class;
			if (is_nearer(claim, subject, &builder->subjects[point->target]))
				point->target = claim->subject;
		}
		if (claim->site->conditional) {
			point->flags |= POINT_CONDITIONAL;
			point->test = claim->site->test;
		}
		if (claim->site->kind != SITE_AGAIN)
			builder->reach[claim->subject] |= 1ULL << point->bit;
	}
	if (subject->plan->goroutine)
		point->flags |= POINT_GO;
	else if (subject->plan->binary->is_go && subject->pairing == PAIR_SITES)
		point->flags |= POINT_GO_ASSEMBLY;
	if (subject->pairing != PAIR_SITES)
		return;
	if (point->group == UINT32_MAX)
		point->group = claim->subject;
	join_groups(builder, point->group, claim->subject);
}

static void make_points(struct builder *builder, struct layout *layout, struct stretches *stretches)
{
	const struct claim *previous = NULL;
	struct stretch *stretch = NULL;
	struct point *point = NULL;

	vec_for(claim, &builder->claims) {
		if (!previous || previous->binary != claim->binary) {
			stretch = vec_push(stretches);
			*stretch = (struct stretch){ claim->binary, layout->points.count, 0 };
		}
		if (!previous || !same_place(previous, claim)) {
			point = vec_push(&layout->points);
			point->bit = stretch->count++ % 64;
			point->group = UINT32_MAX;
			point->target = claim->subject;
			point->file = (stretches->count - 1) % FILE_BITS;
			*vec_push(&layout->offsets) = claim->offset;
		}
		add_claim(builder, point, claim);
		previous = claim;
	}
}

/* Groups and reaches are known only once every claim has been seen. */
static void finish_point(struct builder *builder, struct point *point)
{
	if (point->flags & POINT_ENTRY)
		point->reach = builder->reach[point->target];
	if (point->group == UINT32_MAX)
		return;
	point->group = group_of(builder, point->group);
	if (builder->shared[point->group])
		point->flags |= POINT_SHARED;
}

void layout_add(struct layout *layout, struct subject *subjects, size_t first, size_t end,
		struct stretches *stretches)
{
	AUTO_FREE __u32 *parent = xcalloc(end, sizeof(*parent));
	AUTO_FREE bool *shared = xcalloc(end, sizeof(*shared));
	AUTO_FREE __u64 *reach = xcalloc(end, sizeof(*reach));
	struct builder builder = {
		.subjects = subjects, .parent = parent, .shared = shared, .reach = reach
	};
	size_t first_point = layout->points.count;

	for (size_t i = first; i < end; i++)
		parent[i] = i;
	claim_entries(&builder, first, end);
	claim_sites(&builder, first, end);
	make_points(&builder, layout, stretches);
	for (size_t i = first_point; i < layout->points.count; i++)
		finish_point(&builder, &layout->points.items[i]);
	vec_free(&builder.claims);
}

void layout_clear(struct layout *layout)
{
	vec_free(&layout->points);
	vec_free(&layout->offsets);
}

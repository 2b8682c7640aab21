// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/points.h"

#include "patch_abi.h"

struct claim {
	struct patch_point point;
	__u32 func;
};

struct claims {
	struct claim *items;
	size_t count;
	size_t room;
};

void patched_func_fail(struct patched_func *func, bool at_entry, char *why)
{
	AUTO_FREE char *reason = why;

	if (func->error || (!at_entry && !func->has_exits))
		return;
	func->has_exits = false;
	if (at_entry)
		func->error = take_ptr(reason);
	else if (func_plan(func->target)->loops)
		func->error = xasprintf(
			"it branches back to its entry, so its calls cannot be counted without its exits, and %s",
			reason);
	else
		func->count_only = take_ptr(reason);
}

char *patch_refuse_kind(const struct target *target)
{
	const struct binary *binary = func_plan(target)->binary;

	if (target->kind->is_span)
		return xasprintf("%s is no function", target->name);
	if (binary->is_go)
		return xasprintf("Go's runtime must know every instruction that %s runs",
				 binary->path);
	return NULL;
}

/* At one instruction a call begins before it ends. */
static int order_of(const struct patch_point *point)
{
	return point->stub == STUB_ENTRY ? 0 : point->stub == STUB_AGAIN ? 1 : 2;
}

static int compare_places(const struct patch_point *a, const struct patch_point *b)
{
	return COMPARE(a->offset, b->offset) ?: COMPARE(order_of(a), order_of(b));
}

/* An exit that functions share is in the code of the one that starts last before it. */
static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left;
	const struct claim *b = right;

	return compare_places(&a->point, &b->point)
		       ?: COMPARE(a->point.offset - a->point.function,
				  b->point.offset - b->point.function)
			  ?: COMPARE(a->func, b->func);
}

static void claim_points(struct patched_func *func, __u32 index, bool exits, struct claims *claims)
{
	static const enum hook_stub stubs[] = {
		[SITE_RET] = STUB_RET, [SITE_JUMP] = STUB_JUMP, [SITE_AGAIN] = STUB_AGAIN
	};
	const struct func_plan *plan = func_plan(func->target);
	__u64 start = func->target->offset;

	func->has_exits = (exits || plan->loops) && !plan->count_only;
	vec_for(site, &plan->sites) {
		if (site->runs_on)
			patched_func_fail(
				func, false,
				xstrdup("it ends by running on after a conditional jump"));
	}
	*vec_push(claims) = (struct claim){ { plan->entry, start, .stub = STUB_ENTRY }, index };
	vec_for(site, &plan->sites) {
		if (func->has_exits)
			*vec_push(claims) =
				(struct claim){ { site->offset, start, .stub = stubs[site->kind],
						  .if_taken = site->conditional },
						index };
	}
}

static struct patched_func *func_of(const struct patches *patches, const struct patched_file *file,
				    const struct patch_point *point)
{
	return &patches->funcs.items[file->funcs.items[point - file->points.items]];
}

static void take_refusals(const struct patches *patches, const struct patched_file *file)
{
	vec_for(point, &file->points) {
		bool is_entry = patch_point_is_entry(point);

		if (point->refusal)
			patched_func_fail(
				func_of(patches, file, point), is_entry,
				xasprintf("%s cannot be patched, since %s; use 'method uprobe'",
					  is_entry ? "it" : "an exit", point->refusal));
		else if (is_entry && point > file->points.items &&
			 !compare_places(point - 1, point))
			patched_func_fail(
				func_of(patches, file, point), true,
				xasprintf(
					"it has its first probe in common with %s, whose row counts the calls of both",
					func_of(patches, file, point - 1)->target->name));
	}
}

/* Of the functions that share a point, the first that is measured has its stub called. */
static void set_cookies(const struct patches *patches, const struct patched_file *file, bool plain)
{
	struct patch_point called = { .stub = STUB_NONE };
	__u32 exits = 0;

	vec_for(point, &file->points) {
		struct patched_func *func = func_of(patches, file, point);
		bool is_entry = patch_point_is_entry(point);
		bool is_new = called.stub == STUB_NONE || compare_places(&called, point);

		if (func->error || (!is_entry && !func->has_exits)) {
			point->stub = STUB_NONE;
			continue;
		}
		called = *point;
		point->cookie = func - patches->funcs.items;
		if (is_entry && !func->has_exits && plain) {
			point->stub = STUB_COUNT;
		} else if (is_entry) {
			point->cookie |= func->has_exits ? 0 : COOKIE_NO_FRAME;
		} else if (point->stub != STUB_AGAIN) {
			exits += is_new;
			func->reach |= 1ULL << exits % 64;
			point->cookie |= exits % 64 << COOKIE_EXIT_SHIFT;
		}
		if (!is_new)
			point->stub = STUB_NONE;
	}
}

static int plan_file(struct patches *patches, struct binary *binary, struct patch_needs needs)
{
	struct patched_file *file = *vec_push(&patches->files) = xcalloc(1, sizeof(*file));
	struct claims claims = {};
	int err;

	file->binary = binary;
	vec_for(func, &patches->funcs) {
		if (!func->target->error && func_plan(func->target)->binary == binary)
			claim_points(func, func - patches->funcs.items, needs.exits, &claims);
	}
	vec_sort(&claims, compare_claims);
	vec_for(claim, &claims) {
		*vec_push(&file->points) = claim->point;
		*vec_push(&file->funcs) = claim->func;
	}
	vec_free(&claims);
	err = patch_plan_new(binary, needs.pid, &file->points, &file->plan);
	if (err)
		return err;
	take_refusals(patches, file);
	set_cookies(patches, file, !needs.exits && !needs.keys);
	return 0;
}

static bool has_file(const struct patches *patches, const struct binary *binary)
{
	vec_for(file, &patches->files) {
		if ((*file)->binary == binary)
			return true;
	}
	return false;
}

int patches_plan(struct patches *patches, const struct targets *targets, struct patch_needs needs)
{
	int err = 0;

	vec_for(target, targets)
		vec_push(&patches->funcs)->target = *target;
	vec_for(target, targets) {
		if (!err && !(*target)->error && !has_file(patches, func_plan(*target)->binary))
			err = plan_file(patches, func_plan(*target)->binary, needs);
	}
	return err;
}

void patches_clear(struct patches *patches)
{
	vec_for(func, &patches->funcs) {
		free(func->error);
		free(func->count_only);
	}
	vec_for(file, &patches->files) {
		patch_plan_freep(&(*file)->plan);
		vec_free(&(*file)->points);
		vec_free(&(*file)->funcs);
		free(*file);
	}
	vec_free(&patches->funcs);
	vec_free(&patches->files);
}

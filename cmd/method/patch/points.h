/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the plans of functions to the points of each file, and to what cannot be patched. */
#pragma once

#include "method/patch/inject/inject.h"
#include "target/func/func.h"

struct patched_func {
	const struct target *target;
	char *error; /* why it has no patch, if its target does not say */
	char *count_only; /* why its exits have none, if they are needed */
	bool has_exits;
	__u64 reach; /* as in struct hook_func */
};

struct patched_file {
	struct binary *binary;
	struct patch_points points; /* one for each function that needs the instruction */
	VEC(__u32) funcs; /* whose each point is */
	struct patch_plan *plan;
};

struct patches {
	VEC(struct patched_func) funcs; /* in the order of the targets */
	VEC(struct patched_file *) files;
};

struct patch_needs {
	bool exits;
	bool keys; /* an entry does more than count */
	pid_t pid; /* whose files they are, or 0 */
};

/* Why no such target can be patched, or NULL. The caller frees it. */
char *patch_refuse_kind(const struct target *target);
/* Fails, logged, only if a file cannot be read. */
int patches_plan(struct patches *patches, const struct targets *targets, struct patch_needs needs);
/* Takes `why`, which says that the function's entry, or else an exit, is without its patch. */
void patched_func_fail(struct patched_func *func, bool at_entry, char *why);
void patches_clear(struct patches *patches);

static inline bool patch_point_is_entry(const struct patch_point *point)
{
	return point->stub == STUB_COUNT || point->stub == STUB_ENTRY;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Symbols, entries and exits of every function in a file, and the patches for them. */
#include <stdint.h>
#include <sys/mman.h>

#include "target/func/func.h"
#include "target/patch/patch.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_plan(const struct target *target, size_t size)
{
	const struct func_plan *plan = func_plan(target);

	if (target->error)
		return;
	if (plan->entry >= size || (plan->count_only && plan->sites.count))
		abort();
	vec_for(site, &plan->sites) {
		if (site->offset >= size ||
		    (site > plan->sites.items && site->offset <= site[-1].offset))
			abort();
	}
}

static int compare_points(const void *a, const void *b)
{
	return COMPARE(((const struct patch_point *)a)->offset,
		       ((const struct patch_point *)b)->offset);
}

/* Edits lie apart and in the file, and a thread in one is taken to a trampoline. */
static void check_code(const struct patch_plan *plan, const struct patch_layout *layout,
		       size_t size)
{
	AUTO(patch_code_clear) struct patch_code code = {};

	if (!patch_emit(plan, layout, &code))
		return;
	if (code.trampolines.count > patch_plan_size(plan))
		abort();
	vec_for(edit, &code.edits) {
		__u64 pc = patch_pc_in(plan, layout, edit->address + 1);

		if (edit->offset + edit->size > size ||
		    (edit > code.edits.items && edit[-1].address + edit[-1].size > edit->address) ||
		    (pc != edit->address + 1 && pc - layout->trampolines >= code.trampolines.count))
			abort();
	}
}

static void check_patches(const struct targets *targets, size_t size)
{
	const struct patch_layout layout = { .bias = 1 << 12, .trampolines = 1 << 26 };
	AUTO(patch_plan_freep) struct patch_plan *patches = NULL;
	struct patch_points points = {};

	vec_for(target, targets) {
		const struct func_plan *plan = func_plan(*target);

		if ((*target)->error)
			continue;
		*vec_push(&points) =
			(struct patch_point){ plan->entry, (*target)->offset, .stub = STUB_ENTRY };
		vec_for(site, &plan->sites)
			*vec_push(&points) = (struct patch_point){
				site->offset, (*target)->offset, .cookie = site->offset,
				.stub = site->offset % 3 ? STUB_RET : STUB_NONE,
				.if_taken = site->conditional
			};
	}
	vec_sort(&points, compare_points);
	if (patch_plan_new(func_plan(*targets->items)->binary, 0, &points, &patches))
		abort();
	check_code(patches, &layout, size);
	vec_free(&points);
}

static void resolve(char *path, const char *glob, size_t size)
{
	const struct func_selector selector = { .text = glob, .binary = path, .glob = glob };
	const struct func_query query = {
		.selectors = &selector, .count = 1, .pid_all = true, .exits = true
	};
	AUTO(targets_clear) struct targets targets = {};

	log_error("%s", "");
	/* A file gives targets, or is refused with a message. */
	if (func_resolve(&query, &targets) ? !*log_last_error() : !targets.count)
		abort();
	vec_for(target, &targets)
		check_plan(*target, size);
	if (targets.count)
		check_patches(&targets, size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_CLOSE int fd = memfd_create("fuzz", MFD_CLOEXEC);
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);

	if (write(fd, data, size) != (ssize_t)size)
		abort();
	log_set_level(LOG_SILENT);
	resolve(path, "*", size);
	resolve(path, "mian", size);
	return 0;
}

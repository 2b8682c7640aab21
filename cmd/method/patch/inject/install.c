// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/install.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

/* We take at most one part in so many of what a process may map. */
#define ADDRESS_LIMIT_SHARE 16

static bool address_limit_allows(pid_t pid, size_t size)
{
	struct rlimit limit;

	return prlimit(pid, RLIMIT_AS, NULL, &limit) ||
	       size <= limit.rlim_cur / ADDRESS_LIMIT_SHARE;
}

/* It is written through /proc, so that it is never writable, which a W^X policy would forbid. */
static long map_area(struct remote *remote, struct range area)
{
	long result = remote_call(remote, SYS_mmap, area.start, area.end - area.start,
				  PROT_READ | PROT_EXEC,
				  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1);

	return result == -EEXIST ? -EAGAIN : result;
}

static int map_module(struct space *space, struct module_patch *patch, struct remote *remote)
{
	struct module *module = &patch->module;
	long result = map_area(remote, module_area(space, module));
	size_t size = patch->pages_size;

	if (result < 0)
		return (int)result;
	result =
		remote_map_fd(remote, patch->pages_fd, 0, size, PROT_READ | PROT_EXEC, MAP_PRIVATE);
	if (result >= 0) {
		module->staging = (struct range){ result, result + size };
		result = space_map_shared(space, remote);
	}
	space->directory.modules[space->directory.count++] = *module;
	if (result)
		module_drop(space, &space->directory.modules[space->directory.count - 1], remote);
	return (int)result;
}

static void choose_probe(const struct space *space, struct module_patch *patch)
{
	struct module *module = &patch->module;
	__u64 probe = patch->code.edits.items->address;
	AUTO_FREE __u8 *bytes =
		patched_pages(module_file(space, module)->binary, module->bias, &patch->code,
			      (struct range){ probe, probe + sizeof(module->probe_bytes) });

	module->probe = probe;
	if (bytes)
		memcpy(&module->probe_bytes, bytes, sizeof(module->probe_bytes));
}

int install_map(struct space *space, struct module_patch *patch, struct remote *remote)
{
	const struct injection *injection = space->family->injection;
	struct range area = module_area(space, &patch->module);
	int err = remote_begin(remote);

	if (err)
		return err;
	if (!address_limit_allows(space->pid, injection->shared_size + injection->state_size +
						      area.end - area.start))
		return -EDQUOT;
	for (size_t i = space->directory.count; i--;) {
		if (!module_is_live(space, &space->directory.modules[i]))
			module_drop(space, &space->directory.modules[i], remote);
	}
	choose_probe(space, patch);
	err = space->directory.count < MAX_MODULES ? map_module(space, patch, remote) : -ENOSPC;
	space_find_tid_offset(space, remote->tid);
	return (space->shared ? space_save(space) : 0) ?: err;
}

int install_fill(const struct space *space, const struct module_patch *patch)
{
	const struct injection *injection = space->family->injection;
	const struct module *module = &patch->module;
	const struct patch_code *code = &patch->code;
	size_t skip = sizeof(struct hook_process);

	if (!space_write(space, module->area + skip, injection->hook + skip,
			 injection->hook_size - skip) ||
	    !space_write(space, module_layout(space, module).trampolines, code->trampolines.items,
			 code->trampolines.count))
		return -EIO;
	return 0;
}

static bool read_original(const struct binary *binary, const struct code_edit *edit,
			  __u8 bytes[static PATCH_MAX_EDIT])
{
	return pread(binary->fd, bytes, edit->size, (off_t)edit->offset) == edit->size;
}

void edit_undo(const struct space *space, const struct binary *binary, const struct code_edit *edit)
{
	__u8 bytes[PATCH_MAX_EDIT];

	if (space_has(space, edit->address, edit->bytes, edit->size) &&
	    read_original(binary, edit, bytes))
		space_write(space, edit->address, bytes, edit->size);
}

int install_commit(struct space *space, const struct module_patch *patch, struct remote *remote)
{
	struct module *module = &space->directory.modules[space->directory.count - 1];
	const struct binary *binary = module_file(space, module)->binary;
	const struct code_edit *first = patch->code.edits.items;
	__u8 bytes[PATCH_MAX_EDIT];
	long result = 0;

	/* The process may have unloaded the file meanwhile, or have run another program. */
	if (!read_original(binary, first, bytes) ||
	    !space_has(space, first->address, bytes, first->size))
		return -EAGAIN;
	vec_for(run, &patch->runs) {
		size_t size = run->end - run->start;

		result = remote_call(remote, SYS_mremap, module->staging.start, size, size,
				     MREMAP_MAYMOVE | MREMAP_FIXED, run->start);
		if (result < 0)
			break;
		module->staging.start += size;
	}
	if (result >= 0)
		module->staging = (struct range){};
	/* One edit may lead to another, so it is all or none. */
	vec_for(edit, &patch->code.edits) {
		if (result < 0)
			edit_undo(space, binary, edit);
	}
	space_save(space);
	return result < 0 ? (int)result : 0;
}

void install_report_failure(const struct space *space, int err)
{
	struct process process;

	if (err != -ESRCH && process_read(space->pid, &process) && !process_has_ended(&process))
		family_note_gap(space->family, GAP_FAILED, space->pid, err);
}

void install_report(const struct space *space, const struct module *module, int err)
{
	struct patched_family *family = space->family;
	struct file_status *status = &family->status->files[module->file];

	if (err) {
		install_report_failure(space, err);
		if (family->status->gaps[GAP_FAILED].pid == space->pid)
			status->err = err;
	} else if (!module->variant) {
		status->was_patched = true;
	} else {
		const struct variant *variant = &family->variants.items[module->variant - 1];

		for (size_t i = 0; i < module_file(space, module)->points->count; i++)
			status->fates[i] |=
				variant->is_left_alone[i] ? POINT_LEFT_ALONE : POINT_PATCHED;
		status->was_patched_in_part = true;
	}
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/restore.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "method/patch/inject/install.h"
#include "method/patch/inject/loader.h"
#include "method/patch/inject/pause.h"

/* Pages that can be mapped from the file again. */
struct remap {
	struct range pages;
	__u64 offset;
	bool has_copy; /* or else they are the file's already */
	bool is_done;
};

struct removal {
	struct module module;
	struct patch_code code;
	VEC(struct remap) remaps;
	__u32 probe_bytes; /* as they were found */
	/* Another tool may have copied one of our jumps, or the memfd that has them stays mapped.
	 */
	bool keeps_area;
};

struct removals {
	struct removal *items;
	size_t count;
	size_t room;
};

static void removals_clear(struct removals *removals)
{
	vec_for(removal, removals) {
		patch_code_clear(&removal->code);
		vec_free(&removal->remaps);
	}
	vec_free(removals);
}

static bool is_unchanged(const struct space *space, const struct mapping *mapping,
			 const struct binary *binary)
{
	AUTO(code_copies_clear) struct code_copies copies = {};

	process_code_compare(&space->code, mapping, binary, &copies);
	return copies.count && !copies.items->changes.count;
}

static bool is_our_copy(const struct space *space, const struct removal *removal,
			struct range pages)
{
	AUTO_FREE __u8 *bytes = patched_pages(module_file(space, &removal->module)->binary,
					      removal->module.bias, &removal->code, pages);

	return bytes && space_has(space, pages.start, bytes, pages.end - pages.start);
}

/* The kernel would not merge a new mapping with its neighbours, so they are mapped anew as well. */
static void find_remaps(const struct space *space, struct removal *removal,
			const Elf64_Phdr *segment)
{
	const struct binary *binary = module_file(space, &removal->module)->binary;
	struct range all = segment_pages(segment, removal->module.bias);
	struct remap *last = NULL;

	vec_for(mapping, &space->code.mappings) {
		struct range pages = { MAX(all.start, mapping->start), MIN(all.end, mapping->end) };
		bool is_copy = !mapping_is_of(mapping, binary);

		if (pages.start >= pages.end)
			continue;
		if (!mapping->is_executable || mapping->is_writable ||
		    !(is_copy ? !mapping->inode && is_our_copy(space, removal, pages)
			      : is_unchanged(space, mapping, binary))) {
			removal->keeps_area |= is_copy;
			continue;
		}
		if (!last || last->pages.end != pages.start) {
			last = vec_push(&removal->remaps);
			last->pages.start = pages.start;
			last->offset = page_floor(segment->p_offset) + pages.start - all.start;
		}
		last->pages.end = pages.end;
		last->has_copy |= is_copy;
	}
}

static int prepare(const struct space *space, const struct module *module, struct removal *removal)
{
	const struct injected_file *file = module_file(space, module);
	AUTO(selection_clear)
	__attribute__((unused)) struct selection selection = module_select(space, module);
	struct patch_layout layout = module_layout(space, module);

	removal->module = *module;
	space_read(space, module->probe, &removal->probe_bytes, sizeof(removal->probe_bytes));
	if (file_is_rewritten(space->family, module->file) ||
	    !patch_emit(file->plan, &layout, &removal->code))
		return -ESTALE;
	vec_for(segment, &file->binary->segments) {
		if (segment->p_flags & PF_X)
			find_remaps(space, removal, segment);
	}
	return 0;
}

/* Where the process can make no calls for us, its copy of the pages gets the file's bytes. */
static void put_back(struct pause *pause, struct removal *removal)
{
	const struct binary *binary = module_file(pause->space, &removal->module)->binary;
	long fd = removal->remaps.count ? remote_send_fd(&pause->remote, binary->fd) : -1;

	vec_for(remap, &removal->remaps) {
		if (fd >= 0 && remap->has_copy)
			remap->is_done = remote_call(&pause->remote, SYS_mmap, remap->pages.start,
						     remap->pages.end - remap->pages.start,
						     PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
						     fd, remap->offset) >= 0;
	}
	if (fd >= 0)
		remote_call(&pause->remote, SYS_close, fd);
	vec_for(remap, &removal->remaps)
		removal->keeps_area |= remap->has_copy && !remap->is_done;
	vec_for(edit, &removal->code.edits) {
		bool is_done = false;

		vec_for(remap, &removal->remaps)
			is_done |= remap->is_done && range_has(remap->pages, edit->address);
		if (!is_done)
			edit_undo(pause->space, binary, edit);
	}
}

static bool has_point_in(const struct pause *pause, struct range range)
{
	vec_for(point, &pause->points) {
		if (range_has(range, point->pc))
			return true;
	}
	return false;
}

static int unmap_all(struct pause *pause)
{
	struct space *space = pause->space;

	module_for(module, space)
	{
		if (has_point_in(pause, module_area(space, module)))
			return -EAGAIN;
	}
	if (remote_begin(&pause->remote))
		return pause->remote.err;
	while (space->directory.count)
		module_drop(space, space->directory.modules, &pause->remote);
	space_unmap_shared(space, &pause->remote);
	return pause->remote.err;
}

static int unwatch_loader(struct space *space)
{
	struct loaded_loader loader = loader_find(space);
	AUTO(pause_end) struct pause pause = {};
	int err;

	if (!loader_is_watched(space, &loader))
		return 0;
	err = pause_all_threads(&pause, space);
	if (err || has_point_in(&pause, loader.stub))
		return err ?: -EAGAIN;
	loader_unwatch(space, &loader);
	/* Under Yama, they could not be traced again. */
	pause.stays = space->shared;
	return 0;
}

int restore_process(struct patched_family *family, pid_t pid)
{
	AUTO(space_clear) struct space space = {};
	AUTO(removals_clear) struct removals removals = {};
	AUTO(pause_end) struct pause pause = {};
	bool keeps_areas = false;
	int err = space_open(&space, family, pid);

	if (!err && family->injection->child)
		err = unwatch_loader(&space);
	if (err || !space.shared)
		return err;
	module_for(module, &space) err = err
						 ?: module_is_live(&space, module)
						    ? prepare(&space, module, vec_push(&removals))
						    : 0;
	err = err ?: pause_all_threads(&pause, &space);
	if (err)
		return err;
	/* The process may have run another program meanwhile, or have unloaded a file. */
	if (!space_is_current(&space))
		return -EAGAIN;
	vec_for(removal, &removals) {
		if (!space_has(&space, removal->module.probe, &removal->probe_bytes,
			       sizeof(removal->probe_bytes)) ||
		    !pause_move_points(&pause, &removal->module, patch_pc_out, false))
			return -EAGAIN;
	}
	vec_for(removal, &removals) {
		put_back(&pause, removal);
		keeps_areas |= removal->keeps_area;
	}
	err = keeps_areas ? 0 : unmap_all(&pause);
	vec_for(removal, &removals)
		pause_move_points(&pause, &removal->module, patch_pc_out, true);
	return err;
}

static int try_restore(struct patched_family *family, pid_t pid, bool is_last)
{
	AUTO(space_clear) struct space space = {};
	int err = restore_process(family, pid);

	if (!err || (err == -EAGAIN && !is_last) || space_open(&space, family, pid))
		return err;
	module_for(module, &space)
	{
		if (space_has(&space, module->probe, &module->probe_bytes,
			      sizeof(module->probe_bytes)))
			family_note_gap(family, GAP_STILL_PATCHED, pid, err);
	}
	return err;
}

static bool has_shared_memory(const struct patched_family *family, pid_t pid)
{
	AUTO(mappings_clear) struct mappings mappings = {};

	process_read_all_mappings(pid, &mappings);
	vec_for(mapping, &mappings) {
		if (mapping->inode == family->shared_inode && mapping->dev == family->shared_dev)
			return true;
	}
	return false;
}

/* A process that is still patched can fork others, so this goes on until a round finds none. */
void restore_all(struct patched_family *family)
{
	struct pids seen = {};

	for (bool found = true; found;) {
		AUTO(processes_clear) struct processes all = {};

		found = false;
		processes_list(&all);
		vec_for(process, &all) {
			pid_t pid = process->pid;

			if (pid == family->owner || pid == getpid() || pids_have(&seen, pid) ||
			    process_has_ended(process))
				continue;
			*vec_push(&seen) = pid;
			if (!pids_have(&family->members, pid) && !has_shared_memory(family, pid))
				continue;
			found = true;
			pause_try(try_restore, family, pid);
		}
	}
	vec_free(&seen);
}

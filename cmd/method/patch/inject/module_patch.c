// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/patch/inject/module_patch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include "base/file.h"

/* Each is a system call while the process is stopped. */
#define MAX_RUNS 32
/* So many pages between two runs are copied rather than paying for one more call. */
#define MIN_GAP_PAGES 4
/* The usual vm.mmap_min_addr. */
#define LOWEST_ADDRESS 0x10000
/* AddressSanitizer's shadow memory begins just after this on x86-64. */
#define LOW_MEMORY_END 0x7fff0000

struct range segment_pages(const Elf64_Phdr *segment, __u64 bias)
{
	return (struct range){ page_floor(bias + segment->p_vaddr),
			       page_ceil(bias + segment->p_vaddr + segment->p_filesz) };
}

/* Whoever maps a file to read it has not laid out its segments so. */
static bool is_loaded_at(const struct space *space, const struct binary *binary, __u64 bias)
{
	vec_for(segment, &binary->segments) {
		__u64 address = bias + segment->p_vaddr;
		const struct mapping *mapping = space_mapping_at(space, address);

		if (!segment->p_filesz)
			continue;
		if (!mapping || (segment->p_flags & PF_X && !mapping->is_executable))
			return false;
		if (segment->p_flags & PF_X && !mapping_is_of(mapping, binary))
			continue;
		/* A loader leaves the gaps between segments mapped, with the offsets of the next.
		 */
		if (!mapping_is_of(mapping, binary) ||
		    !(mapping->is_readable || segment->p_flags & PF_X) ||
		    mapping->offset + address - mapping->start != segment->p_offset ||
		    (segment->p_flags & PF_W && mapping->is_executable && !mapping->is_writable))
			return false;
	}
	return true;
}

static bool has_live_module(const struct space *space, const struct module *found)
{
	module_for(module, space)
	{
		if (module->file == found->file && module->bias == found->bias &&
		    module_is_live(space, module))
			return true;
	}
	return false;
}

/* The code may have been moved to other memory, so the last segment tells where a file is. */
void modules_find_new(const struct space *space, struct modules *modules)
{
	const struct injection *injection = space->family->injection;

	for (size_t i = 0; i < injection->file_count; i++) {
		const struct binary *binary = injection->files[i].binary;
		const Elf64_Phdr *last = NULL;

		vec_for(segment, &binary->segments)
			last = segment->p_filesz ? segment : last;
		vec_for(mapping, &space->code.mappings) {
			struct module module = { .file = i };

			if (!last || !mapping_has_offset(mapping, last->p_offset) ||
			    !mapping_is_of(mapping, binary))
				continue;
			module.bias =
				mapping->start - mapping->offset + last->p_offset - last->p_vaddr;
			if (is_loaded_at(space, binary, module.bias) &&
			    !has_live_module(space, &module))
				*vec_push(modules) = module;
		}
	}
}

static struct range code_range(const struct binary *binary, __u64 bias)
{
	struct range code = { ~0ULL, 0 };

	vec_for(segment, &binary->segments) {
		struct range pages = segment_pages(segment, bias);

		if (segment->p_flags & PF_X)
			code = (struct range){ MIN(code.start, pages.start),
					       MAX(code.end, pages.end) };
	}
	return code;
}

/*
 * The nearest place below the code, where the kernel would put the next mapping too. Or else the
 * farthest above it, since the heap grows upwards from the program's end.
 */
static __u64 find_room(const struct space *space, struct range code, size_t size)
{
	__u64 lowest = MAX(code.end, PATCH_REACH) - PATCH_REACH + LOWEST_ADDRESS;
	__u64 highest = code.start + PATCH_REACH - getpagesize();
	__u64 gap_start = 0;
	__u64 below = 0;
	__u64 above = 0;

	if (code.start < LOW_MEMORY_END)
		highest = MIN(highest, LOW_MEMORY_END);
	vec_for(mapping, &space->code.mappings) {
		__u64 end = MIN(mapping->start, highest);

		if (!strcmp(mapping->path, "[stack]"))
			break;
		if (MAX(gap_start, lowest) + size <= end)
			*(end <= code.start ? &below : &above) = end - size;
		gap_start = mapping->end;
	}
	return below ?: above;
}

/* Whether the process runs those pages from the file, with no breakpoint or hook in them. */
static bool is_intact(const struct code_copies *copies, struct range pages)
{
	vec_for(copy, copies) {
		__u64 end = MIN(pages.end, copy->address + copy->size);

		if (pages.start < copy->address || pages.start >= end)
			continue;
		if (code_copy_change_at(copy, copy->offset + pages.start - copy->address,
					end - pages.start))
			return false;
		pages.start = end;
	}
	return pages.start >= pages.end;
}

static struct range edit_pages(const struct code_edit *edit)
{
	return (struct range){ page_floor(edit->address), page_ceil(edit->address + edit->size) };
}

/* Marks the points near each edit that cannot be made, and returns whether there is any. */
static bool mark_near_changes(const struct patch_points *points, const struct patch_code *code,
			      const struct code_copies *copies, __u64 distance, bool *is_left_alone)
{
	size_t next = 0;
	bool found = false;

	vec_for(edit, &code->edits) {
		__u64 start = MAX(edit->offset, distance) - distance;

		if (is_intact(copies, edit_pages(edit)))
			continue;
		found = true;
		next = MAX(next, vec_lower_bound(point, points, point->offset < start));
		while (next < points->count &&
		       points->items[next].offset < edit->offset + edit->size + distance)
			is_left_alone[next++] = true;
	}
	return found;
}

static int compare_offsets(const void *a, const void *b)
{
	return COMPARE(*(const __u64 *)a, *(const __u64 *)b);
}

static void mark_whole_functions(const struct patch_points *points, bool *is_left_alone)
{
	VEC(__u64) functions = {};

	for (size_t i = 0; i < points->count; i++) {
		if (is_left_alone[i])
			*vec_push(&functions) = points->items[i].function;
	}
	vec_sort(&functions, compare_offsets);
	for (size_t i = 0; i < points->count; i++)
		is_left_alone[i] =
			vec_find_first(&functions, &points->items[i].function, compare_offsets);
	vec_free(&functions);
}

static __u16 add_variant(struct patched_family *family, size_t file, const bool *is_left_alone)
{
	size_t size = family->injection->files[file].points->count * sizeof(bool);

	vec_for(variant, &family->variants) {
		if (variant->file == file && !memcmp(variant->is_left_alone, is_left_alone, size))
			return variant - family->variants.items + 1;
	}
	*vec_push(&family->variants) = (struct variant){ file, xmemdup(is_left_alone, size) };
	return family->variants.count;
}

/* An edit may serve a point some way off, so ever more are left alone until none is in the way. */
static int emit_around_changes(const struct space *space, struct module_patch *patch,
			       const struct code_copies *copies)
{
	struct module *module = &patch->module;
	const struct injected_file *file = module_file(space, module);
	AUTO_FREE bool *is_left_alone = xcalloc(file->points->count, sizeof(bool));
	struct patch_layout layout = module_layout(space, module);

	for (__u64 distance = 0;; distance = 2 * distance + PATCH_MAX_EDIT) {
		AUTO(selection_clear) struct selection selection = {};

		if (distance)
			selection = points_select(file->points, is_left_alone);
		patch_code_clear(&patch->code);
		if (!patch_emit(file->plan, &layout, &patch->code) ||
		    distance > 4 * (__u64)file->binary->size)
			return -ENOSPC;
		if (!mark_near_changes(file->points, &patch->code, copies, distance,
				       is_left_alone)) {
			if (distance)
				module->variant =
					add_variant(space->family, module->file, is_left_alone);
			return 0;
		}
		mark_whole_functions(file->points, is_left_alone);
	}
}

static const Elf64_Phdr *segment_of(const struct binary *binary, __u64 bias, __u64 address)
{
	vec_for(segment, &binary->segments) {
		if (segment->p_flags & PF_X && range_has(segment_pages(segment, bias), address))
			return segment;
	}
	return NULL;
}

/* Pages without edits are copied too where that makes for fewer runs. */
static void find_runs(const struct binary *binary, struct module_patch *patch,
		      const struct code_copies *copies)
{
	__u64 bias = patch->module.bias;

	for (__u64 gap = (__u64)MIN_GAP_PAGES * getpagesize();; gap *= 2) {
		struct range *last = NULL;

		patch->runs.count = 0;
		vec_for(edit, &patch->code.edits) {
			struct range pages = edit_pages(edit);

			if (last && (pages.start < last->end ||
				     (pages.start <= last->end + gap &&
				      is_intact(copies, (struct range){ last->end, pages.start }) &&
				      segment_of(binary, bias, last->start) ==
					      segment_of(binary, bias, pages.start))))
				last->end = pages.end;
			else
				*(last = vec_push(&patch->runs)) = pages;
		}
		if (patch->runs.count <= MAX_RUNS || gap > (__u64)binary->size)
			return;
	}
}

/* Anonymous memory will not do: a program that drops its code with madvise() would get zeroes. */
static int write_pages(const struct binary *binary, struct module_patch *patch)
{
	patch->pages_fd = memfd_create(PATCHED_PAGES_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING);
	if (patch->pages_fd < 0)
		return -errno;
	vec_for(run, &patch->runs) {
		AUTO_FREE __u8 *bytes =
			patched_pages(binary, patch->module.bias, &patch->code, *run);
		size_t size = run->end - run->start;

		if (!bytes || write(patch->pages_fd, bytes, size) != (ssize_t)size)
			return -EIO;
		patch->pages_size += size;
	}
	return fcntl(patch->pages_fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE)
		       ? -errno
		       : 0;
}

/* `cp -p` can keep a file's size and time of modification, so its code decides. */
bool file_is_rewritten(struct patched_family *family, size_t file)
{
	const struct binary *binary = family->injection->files[file].binary;
	struct file_status *status = &family->status->files[file];
	__u64 stamp = file_stamp(binary->attach_path);
	unsigned long sum = 0;

	if (stamp == status->stamp)
		return status->is_rewritten;
	vec_for(segment, &binary->segments) {
		if (segment->p_flags & PF_X)
			sum += binary_checksum(binary, segment->p_offset,
					       segment->p_offset + segment->p_filesz);
	}
	if (!status->stamp)
		status->checksum = sum;
	status->stamp = stamp;
	return status->is_rewritten = sum != status->checksum;
}

/* All addresses in the code are relative, so it holds wherever the area is as far from the file. */
static void copy_patch(const struct module_patch *from, struct module_patch *to)
{
	__u64 shift = to->module.bias - from->module.bias;

	module_patch_clear(to);
	vec_for(edit, &from->code.edits) {
		*vec_push(&to->code.edits) = *edit;
		to->code.edits.items[to->code.edits.count - 1].address += shift;
	}
	to->code.trampolines = from->code.trampolines;
	to->code.trampolines.items =
		xmemdup(from->code.trampolines.items, from->code.trampolines.room);
	vec_for(run, &from->runs)
		*vec_push(&to->runs) = (struct range){ run->start + shift, run->end + shift };
	to->pages_fd = fcntl(from->pages_fd, F_DUPFD_CLOEXEC, 0);
	to->pages_size = from->pages_size;
}

static struct module_patch *whole_patch_of(struct patched_family *family, size_t file)
{
	while (family->whole_patches.count <= file)
		vec_push(&family->whole_patches)->pages_fd = -1;
	return &family->whole_patches.items[file];
}

static bool can_reuse(const struct module_patch *earlier, const struct module *module,
		      const struct code_copies *copies)
{
	__u64 shift = module->bias - earlier->module.bias;

	vec_for(run, &earlier->runs) {
		if (!is_intact(copies, (struct range){ run->start + shift, run->end + shift }))
			return false;
	}
	return earlier->pages_fd >= 0 && module->area == earlier->module.area + shift;
}

int module_patch_plan(const struct space *space, struct module_patch *patch)
{
	struct module *module = &patch->module;
	const struct binary *binary = module_file(space, module)->binary;
	struct range code = code_range(binary, module->bias);
	AUTO(code_copies_clear) struct code_copies copies = {};
	struct module_patch *whole = whole_patch_of(space->family, module->file);
	struct range area = module_area(space, module);
	int err;

	if (file_is_rewritten(space->family, module->file))
		return -ESTALE;
	module->area = find_room(space, code, area.end - area.start);
	if (!module->area)
		return -ENOSPC;
	vec_for(mapping, &space->code.mappings) {
		if (mapping->start < code.end && mapping->end > code.start &&
		    mapping->is_executable && !mapping->is_writable &&
		    mapping_is_of(mapping, binary))
			process_code_compare(&space->code, mapping, binary, &copies);
	}
	/* A program that starts again and again is planned once, and its pages are shared. */
	if (can_reuse(whole, module, &copies)) {
		copy_patch(whole, patch);
		return patch->pages_fd < 0 ? -errno : 0;
	}
	err = emit_around_changes(space, patch, &copies);
	if (err)
		return err;
	find_runs(binary, patch, &copies);
	err = write_pages(binary, patch);
	if (!err && !module->variant) {
		whole->module = *module;
		copy_patch(patch, whole);
	}
	return err;
}

void module_patch_clear(struct module_patch *patch)
{
	patch_code_clear(&patch->code);
	vec_free(&patch->runs);
	fd_close(&patch->pages_fd);
}

__u8 *patched_pages(const struct binary *binary, __u64 bias, const struct patch_code *code,
		    struct range pages)
{
	const Elf64_Phdr *segment = segment_of(binary, bias, pages.start);
	size_t first =
		vec_lower_bound(edit, &code->edits, edit->address + edit->size <= pages.start);
	AUTO_FREE __u8 *bytes = xcalloc(1, pages.end - pages.start);

	if (!segment ||
	    pread(binary->fd, bytes, pages.end - pages.start,
		  (off_t)(pages.start - bias - segment->p_vaddr + segment->p_offset)) <= 0)
		return NULL;
	for (size_t i = first; i < code->edits.count && code->edits.items[i].address < pages.end;
	     i++) {
		const struct code_edit *edit = &code->edits.items[i];

		for (size_t j = 0; j < edit->size; j++) {
			if (range_has(pages, edit->address + j))
				bytes[edit->address + j - pages.start] = edit->bytes[j];
		}
	}
	return take_ptr(bytes);
}

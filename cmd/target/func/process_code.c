// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "target/func/process_code.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/param.h>

#define PAGEMAP_FILE (1ULL << 61)
#define PAGEMAP_SWAPPED (1ULL << 62)
#define PAGEMAP_PRESENT (1ULL << 63)
/* So many bytes tell a copy of the file's code from other code at that address. */
#define SAMPLE_SIZE 256

int process_code_open(struct process_code *code, pid_t pid, int mode)
{
	int fd = process_open_memory(pid, mode);
	int err = MIN(fd, 0);

	*code = (struct process_code){ .mem_fd = MAX(fd, -1) };
	return process_read_all_mappings(pid, &code->mappings) ?: err == -ENOENT ? -ESRCH : err;
}

void process_code_clear(struct process_code *code)
{
	mappings_clear(&code->mappings);
	fd_close(&code->mem_fd);
}

bool *mapping_private_pages(const struct mapping *mapping)
{
	size_t count = (mapping->end - mapping->start) / getpagesize();
	AUTO_FREE __u64 *entries = xcalloc(count, sizeof(*entries));
	AUTO_FREE char *path = xasprintf("/proc/%d/pagemap", mapping->thread);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = (ssize_t)(count * sizeof(*entries));
	bool *is_private;

	if (fd < 0 || pread(fd, entries, size,
			    (off_t)(mapping->start / getpagesize() * sizeof(*entries))) != size)
		return NULL;
	is_private = xcalloc(count, sizeof(*is_private));
	for (size_t i = 0; i < count; i++)
		is_private[i] = entries[i] & (PAGEMAP_PRESENT | PAGEMAP_SWAPPED) &&
				!(entries[i] & PAGEMAP_FILE);
	return is_private;
}

/* Appends the changes in `size` bytes, `skip` bytes into the copy. False if they are gone. */
static bool add_changes(const struct process_code *code, const struct binary *binary,
			struct code_copy *copy, __u64 skip, size_t size)
{
	AUTO_FREE char *in_memory = xcalloc(1, size);
	AUTO_FREE char *in_file = xcalloc(1, size);
	__u64 offset = copy->offset + skip;

	if (pread(code->mem_fd, in_memory, size, (off_t)(copy->address + skip)) != (ssize_t)size ||
	    pread(binary->fd, in_file, size, (off_t)offset) < 0)
		return false;
	for (size_t i = 0; i < size; i += BREAKPOINT_SIZE) {
		struct code_change *last =
			copy->changes.count ? &copy->changes.items[copy->changes.count - 1] : NULL;

		if (!memcmp(in_memory + i, in_file + i, BREAKPOINT_SIZE))
			continue;
		if (last && !last->is_breakpoint && last->offset + last->size == offset + i &&
		    memcmp(in_memory + i, BREAKPOINT, BREAKPOINT_SIZE) != 0)
			last->size += BREAKPOINT_SIZE;
		else
			*vec_push(&copy->changes) =
				(struct code_change){ offset + i, BREAKPOINT_SIZE,
						      !memcmp(in_memory + i, BREAKPOINT,
							      BREAKPOINT_SIZE) };
	}
	return true;
}

/* Only private pages can differ, and reading the others would fault them into the process. */
void process_code_compare(const struct process_code *code, const struct mapping *mapping,
			  const struct binary *binary, struct code_copies *copies)
{
	AUTO_FREE bool *is_private = mapping_private_pages(mapping);
	struct code_copy copy = { .offset = mapping->offset,
				  .size = mapping->end - mapping->start,
				  .address = mapping->start,
				  .is_writable = mapping->is_writable };
	size_t page = getpagesize();
	bool is_there = is_private;
	char byte;

	for (size_t i = 0; is_there && i < copy.size / page; i++)
		is_there = !is_private[i] || add_changes(code, binary, &copy, i * page, page);
	/* After a munmap or an exec, the pagemap shows no private page either. */
	if (is_there && pread(code->mem_fd, &byte, 1, (off_t)copy.address) == 1)
		*vec_push(copies) = copy;
	else
		vec_free(&copy.changes);
}

/* Other memory that holds the segment's bytes, where the loader had mapped the segment. */
static void add_moved(const struct process_code *code, const struct binary *binary,
		      const Elf64_Phdr *segment, __u64 bias, struct code_copies *copies)
{
	__u64 start = bias + segment->p_vaddr;

	vec_for(mapping, &code->mappings) {
		struct code_copy copy = { .address = MAX(start, mapping->start), .is_moved = true };
		__u64 end = MIN(start + segment->p_filesz, mapping->end);
		bool is_same;

		if (!mapping->is_executable || copy.address + SAMPLE_SIZE > end ||
		    mapping_is_of(mapping, binary))
			continue;
		copy.offset = segment->p_offset + copy.address - start;
		copy.size = end - copy.address;
		is_same = add_changes(code, binary, &copy, 0, SAMPLE_SIZE);
		vec_for(change, &copy.changes)
			is_same &= change->is_breakpoint;
		vec_free(&copy.changes);
		if (is_same)
			*vec_push(copies) = copy;
	}
}

/* The mappings of the file's data stay, and tell where its code belongs. */
static void find_moved(const struct process_code *code, const struct mapping *mapping,
		       const struct binary *binary, struct code_copies *copies)
{
	vec_for(data, &binary->segments) {
		__u64 skip = data->p_offset % getpagesize();

		if (data->p_flags & PF_X || data->p_offset - skip != mapping->offset)
			continue;
		vec_for(text, &binary->segments) {
			if (text->p_flags & PF_X)
				add_moved(code, binary, text, mapping->start + skip - data->p_vaddr,
					  copies);
		}
	}
}

void process_code_find(const struct process_code *code, const struct binary *binary,
		       struct code_copies *copies)
{
	vec_for(mapping, &code->mappings) {
		if (!mapping_is_of(mapping, binary))
			continue;
		if (mapping->is_executable)
			process_code_compare(code, mapping, binary, copies);
		else
			find_moved(code, mapping, binary, copies);
	}
}

void code_copies_clear(struct code_copies *copies)
{
	vec_for(copy, copies)
		vec_free(&copy->changes);
	vec_free(copies);
}

const struct code_change *code_copy_change_at(const struct code_copy *copy, __u64 offset,
					      __u64 size)
{
	size_t i = vec_lower_bound(change, &copy->changes, change->offset + change->size <= offset);

	return i < copy->changes.count && copy->changes.items[i].offset < offset + size
		       ? &copy->changes.items[i]
		       : NULL;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/semaphores.h"

#include <fcntl.h>

#include "target/func/process_code.h"

static bool is_ambiguous(const struct binary *binary, __u64 semaphore)
{
	__u64 page = getpagesize();

	vec_for(segment, &binary->segments) {
		__u64 end = segment->p_offset + segment->p_filesz;

		if (segment->p_flags & PF_W && end <= semaphore &&
		    (end - 1) / page == semaphore / page)
			return true;
	}
	return false;
}

bool semaphores_are_ambiguous(const struct uprobes *uprobes, const struct point_range *range)
{
	for (size_t i = range->first; i < range->first + range->count; i++) {
		if (is_ambiguous(range->binary, uprobes->layout.extras.items[i].semaphore))
			return true;
	}
	return false;
}

/* The kernel adds one for each breakpoint that has the semaphore. */
static __u16 count_breakpoints(const struct layout *layout, const struct point_range *range,
			       const struct code_copy *copy, __u64 semaphore)
{
	__u16 count = 0;

	for (size_t i = range->first; i < range->first + range->count; i++)
		count += layout->extras.items[i].semaphore == semaphore &&
			 code_copy_change_at(copy, layout->offsets.items[i], 1);
	return count;
}

/* Returns whether the semaphore is mapped at that address yet. */
static bool raise_at(const struct process_code *code, const struct binary *binary, __u64 semaphore,
		     __u64 address, __u16 wanted, bool *was_late)
{
	bool relro_is_writable = false;
	bool is_mapped = false;
	__u16 value;

	vec_for(mapping, &code->mappings) {
		bool is_data = mapping->start + semaphore - mapping->offset == address;

		if (mapping->is_writable && mapping_has_offset(mapping, semaphore) &&
		    mapping_is_of(mapping, binary))
			*(is_data ? &is_mapped : &relro_is_writable) = true;
	}
	if (is_mapped && pread(code->mem_fd, &value, sizeof(value), (off_t)address) > 0 &&
	    value < wanted && pwrite(code->mem_fd, &wanted, sizeof(wanted), (off_t)address) > 0)
		*was_late |= !relro_is_writable;
	return is_mapped;
}

/* Returns whether the copy has that point, and its semaphore is mapped. */
static bool raise_point(const struct layout *layout, const struct point_range *range, size_t point,
			const struct process_code *code, const struct code_copy *copy,
			bool *was_late)
{
	__u64 semaphore = layout->extras.items[point].semaphore;
	__u64 offset = layout->offsets.items[point];
	const Elf64_Phdr *text = binary_segment_at(range->binary, offset);
	const Elf64_Phdr *data = binary_segment_at(range->binary, semaphore);
	__u64 bias = copy->address - copy->offset + text->p_offset - text->p_vaddr;

	return offset - copy->offset < copy->size &&
	       raise_at(code, range->binary, semaphore,
			bias + data->p_vaddr + semaphore - data->p_offset,
			count_breakpoints(layout, range, copy, semaphore), was_late);
}

struct semaphores_found semaphores_raise(const struct uprobes *uprobes, pid_t pid)
{
	struct semaphores_found found = {};

	vec_for(range, &uprobes->ranges) {
		AUTO(process_code_clear) struct process_code code = { .mem_fd = -1 };
		AUTO(code_copies_clear) struct code_copies copies = {};

		if (!semaphores_are_ambiguous(uprobes, range) ||
		    process_code_open(&code, pid, O_RDWR))
			continue;
		process_code_find(&code, range->binary, &copies);
		for (size_t i = range->first; i < range->first + range->count; i++) {
			bool is_done = false;

			if (!is_ambiguous(range->binary, uprobes->layout.extras.items[i].semaphore))
				continue;
			vec_for(copy, &copies)
				is_done |= raise_point(&uprobes->layout, range, i, &code, copy,
						       &found.was_late);
			found.awaits_library |= !is_done && range->binary->is_library;
		}
	}
	return found;
}

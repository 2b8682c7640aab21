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
			       const struct code_copies *copies, __u64 semaphore)
{
	__u16 count = 0;

	for (size_t i = range->first; i < range->first + range->count; i++) {
		vec_for(copy, copies)
			count += layout->extras.items[i].semaphore == semaphore &&
				 code_copy_change_at(copy, layout->offsets.items[i], 1);
	}
	return count;
}

/* Of the two mappings of the page, RELRO's is the lower. Returns whether both are there. */
static bool raise_one(const struct process_code *code, const struct binary *binary, __u64 semaphore,
		      __u16 wanted, bool *was_late)
{
	const struct mapping *relro = NULL;
	const struct mapping *data = NULL;
	off_t address;
	__u16 value;

	vec_for(mapping, &code->mappings) {
		if (mapping_is_of(mapping, binary) && mapping_has_offset(mapping, semaphore) &&
		    !(data && relro && data->is_writable)) {
			relro = data;
			data = mapping;
		}
	}
	if (!relro || !data->is_writable)
		return false;
	address = (off_t)(data->start + semaphore - data->offset);
	if (pread(code->mem_fd, &value, sizeof(value), address) == sizeof(value) &&
	    value < wanted && pwrite(code->mem_fd, &wanted, sizeof(wanted), address) > 0)
		*was_late |= !relro->is_writable;
	return true;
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
			__u64 semaphore = uprobes->layout.extras.items[i].semaphore;

			if (is_ambiguous(range->binary, semaphore) &&
			    !raise_one(
				    &code, range->binary, semaphore,
				    count_breakpoints(&uprobes->layout, range, &copies, semaphore),
				    &found.was_late))
				found.awaits_library |= range->binary->is_library;
		}
	}
	return found;
}

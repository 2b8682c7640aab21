// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Chooses the returns that the probes emulate themselves (bpf/uprobe/emulate_ret.h). A tracer that
 * runs after ours on the same instruction would see the registers as they are after the return. The
 * kernel runs the newest first, so only those that are there already matter, and only the links
 * that are made at the start emulate anything.
 */
#include <errno.h>
#include <stdint.h>
#include <sys/mman.h>

#include "host/machine.h"
#include "method/kernel_fields.h"
#include "method/trials.h"
#include "method/uprobe/state.h"
#include "target/func/process_code.h"

#define X86_RET 0xc3
#define X86_REP 0xf3

/* The pages of one file that some process has a changed copy of, as a breakpoint makes. */
struct changed_pages {
	const struct binary *binary;
	size_t count;
	bool *is_changed;
};

/* False if it cannot be told. */
static bool add_changes(struct changed_pages *pages, const struct mapping *mapping)
{
	size_t size = getpagesize();
	size_t count = (mapping->end - mapping->start) / size;
	AUTO_FREE bool *is_private = mapping_private_pages(mapping);

	for (size_t i = 0, page = mapping->offset / size;
	     is_private && i < count && page < pages->count; i++, page++)
		pages->is_changed[page] |= is_private[i];
	return is_private;
}

/* A new mapping gets the breakpoints of the tracers that watch every process. */
static bool add_common_changes(struct changed_pages *pages)
{
	size_t bytes = pages->count * getpagesize();
	void *start = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, pages->binary->fd, 0);
	bool is_known = start != MAP_FAILED &&
			add_changes(pages, &(struct mapping){ .start = (uintptr_t)start,
							      .end = (uintptr_t)start + bytes,
							      .thread = getpid() });

	if (start != MAP_FAILED)
		munmap(start, bytes);
	return is_known;
}

static bool add_own_changes(struct changed_pages *pages, pid_t pid)
{
	AUTO(mappings_clear) struct mappings mappings = {};
	int err = process_read_mappings(pid, &mappings);

	vec_for(mapping, &mappings) {
		if (mapping_is_of(mapping, pages->binary) && !add_changes(pages, mapping))
			return false;
	}
	return !err || err == -ESRCH;
}

/* Not `ret N`, which also pops arguments. */
static bool is_plain_return(const struct binary *binary, __u64 offset)
{
	__u8 bytes[2] = {};

	return pread(binary->fd, bytes, sizeof(bytes), (off_t)offset) > 0 &&
	       bytes[bytes[0] == X86_REP] == X86_RET;
}

/* A function's start is left alone: a return probe that comes later would be set up after the
 * return. */
static size_t mark_range(struct uprobes *uprobes, const struct point_range *range,
			 const struct pids *pids)
{
	struct changed_pages pages = { range->binary, range->binary->size / getpagesize() + 1,
				       NULL };
	AUTO_FREE bool *is_changed = pages.is_changed = xcalloc(pages.count, sizeof(*is_changed));
	bool is_known = add_common_changes(&pages);
	size_t marked = 0;

	vec_for(pid, pids)
		is_known = is_known && add_own_changes(&pages, *pid);
	for (size_t i = range->first; is_known && i < range->first + range->count; i++) {
		struct point *point = &uprobes->layout.points.items[i];
		__u64 offset = uprobes->layout.offsets.items[i];

		if (!(point->flags & POINT_RETURNS) ||
		    point->flags & (POINT_ENTRY | POINT_STARTS) ||
		    is_changed[offset / getpagesize()] || !is_plain_return(range->binary, offset))
			continue;
		point->flags |= POINT_EMULATE_RET;
		marked++;
	}
	return marked;
}

void uprobes_choose_emulated_rets(struct uprobes *uprobes)
{
	struct pids pids = {};
	size_t marked = 0;

	if (!uprobes_any_point_has(uprobes, POINT_RETURNS) ||
	    !kernel_lets_uprobes_write_registers())
		return;
	if (machine_offers_shadow_stacks()) {
		uprobes->thread_features_offset = thread_field_offset("features", sizeof(long));
		if (!uprobes->thread_features_offset)
			return;
	}
	if (!uprobes->config->child)
		processes_list_family(uprobes->config->pid, &pids);
	vec_for(range, &uprobes->ranges)
		marked += mark_range(uprobes, range, &pids);
	vec_free(&pids);
	log_debug("the probes emulate %zu returns themselves", marked);
	uprobes->may_emulate_ret = marked;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What we have put into one address space. The list of it lies in the process, just before the
 * shared memory, so a fork inherits it and an exec ends it. Nothing is logged.
 */
#pragma once

#include "method/patch/inject/remote.h"
#include "method/patch/inject/state.h"

#define MAX_MODULES 84

struct range {
	__u64 start;
	__u64 end;
};

/* One loaded copy of a file. */
struct module {
	__u64 bias;
	__u64 area; /* the hook, and then the trampolines */
	struct range staging; /* the patched pages, until they are moved into place */
	__u64 probe; /* the address of the first edit */
	__u32 probe_bytes;
	__u16 file;
	__u16 variant; /* 0 with all points, or else one more than its index */
};

struct directory {
	__u32 count;
	__s32 tid_offset;
	__u32 no_clock;
	struct module modules[MAX_MODULES];
};
_Static_assert(sizeof(struct directory) <= 4096, "it has one page");

struct space {
	struct patched_family *family;
	pid_t pid;
	struct process_code code;
	__u64 shared; /* 0 if nothing has been put there */
	struct directory directory;
};

#define module_for(module, space)                             \
	for (__auto_type module = (space)->directory.modules; \
	     module < (space)->directory.modules + (space)->directory.count; module++)

static inline bool range_has(struct range range, __u64 address)
{
	return address >= range.start && address < range.end;
}

static inline __u64 page_floor(__u64 address)
{
	return address & -(__u64)getpagesize();
}

static inline __u64 page_ceil(__u64 address)
{
	return page_floor(address + getpagesize() - 1);
}

/* It is to be cleared even after a failure. */
int space_open(struct space *space, struct patched_family *family, pid_t pid);
void space_clear(struct space *space);
/* False after an exec. */
bool space_is_current(const struct space *space);
int space_reread_mappings(struct space *space);
const struct mapping *space_mapping_at(const struct space *space, __u64 address);
bool space_read(const struct space *space, __u64 address, void *data, size_t size);
bool space_write(const struct space *space, __u64 address, const void *data, size_t size);
/* Whether the memory has those bytes. */
bool space_has(const struct space *space, __u64 address, const void *data, size_t size);

/* Maps the directory, the shared memory and the hook's state, unless they are there. */
int space_map_shared(struct space *space, struct remote *remote);
void space_unmap_shared(struct space *space, struct remote *remote);
/* Writes the directory, and the start of each copy of the hook. */
int space_save(const struct space *space);
/* Unless the process has one. A child of vfork() goes on under its parent's. */
void space_write_identity(const struct space *space);
/* From a stopped thread, once libc has set it up. Returns whether the offset is known. */
bool space_find_tid_offset(struct space *space, pid_t tid);

const struct injected_file *module_file(const struct space *space, const struct module *module);
struct range module_area(const struct space *space, const struct module *module);
struct patch_layout module_layout(const struct space *space, const struct module *module);
/* False once the file has been unloaded, and before its pages have been moved into place. */
bool module_is_live(const struct space *space, const struct module *module);
/* Unmaps its memory. The last module takes its place. */
void module_drop(struct space *space, struct module *module, struct remote *remote);

/* Makes the planner see the module's variant, until it is cleared. */
struct selection {
	const struct patch_points *points;
	enum hook_stub *stubs; /* as they were; or NULL */
};
struct selection points_select(const struct patch_points *points, const bool *is_left_alone);
struct selection module_select(const struct space *space, const struct module *module);
void selection_clear(struct selection *selection);

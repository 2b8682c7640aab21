/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds the files that a process has loaded, and what to put where. It changes nothing there. */
#pragma once

#include "method/patch/inject/space.h"

struct module_patch {
	struct module module;
	struct patch_code code;
	VEC(struct range) runs; /* the pages that are replaced; none if all are left alone */
	int pages_fd; /* a memfd with the patched runs, one after another; -1 before the plan */
	size_t pages_size;
};

struct modules {
	struct module *items;
	size_t count;
	size_t room;
};

/* Appends the loaded copies that have no live module, with their `file` and `bias`. */
void modules_find_new(const struct space *space, struct modules *modules);
/* Fills in the rest. -ESTALE if the file has been written to, and -ENOSPC if there is no room. */
int module_patch_plan(const struct space *space, struct module_patch *patch);
void module_patch_clear(struct module_patch *patch);

/* The pages of a segment. */
struct range segment_pages(const Elf64_Phdr *segment, __u64 bias);
/* The file's bytes for those pages, with the edits made, or NULL. The caller frees them. */
__u8 *patched_pages(const struct binary *binary, __u64 bias, const struct patch_code *code,
		    struct range pages);
/* Whether its code is other than at the first call of this. */
bool file_is_rewritten(struct patched_family *family, size_t file);

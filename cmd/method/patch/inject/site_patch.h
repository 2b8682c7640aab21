/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finds the files that a process has loaded, and what to put where. It changes nothing there. */
#pragma once

#include "method/patch/inject/space.h"

struct site_patch {
	struct site site;
	struct patch_code code;
	VEC(struct range) runs; /* the pages that are replaced; none if all are left alone */
};

struct sites {
	struct site *items;
	size_t count;
	size_t room;
};

/* Appends the loaded copies that have no live site, with their `file` and `bias`. */
void sites_find_new(const struct space *space, struct sites *sites);
/* Fills in the rest. -ESTALE if the file has been written to, and -ENOSPC if there is no room. */
int site_patch_plan(const struct space *space, struct site_patch *patch);
void site_patch_clear(struct site_patch *patch);

/* The pages of a segment. */
struct range segment_pages(const Elf64_Phdr *segment, __u64 bias);
/* The file's bytes for those pages, with the edits made, or NULL. The caller frees them. */
__u8 *patched_pages(const struct binary *binary, __u64 bias, const struct patch_code *code,
		    struct range pages);
bool binary_is_rewritten(const struct binary *binary);

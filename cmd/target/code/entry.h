/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Choosing the instruction that takes a function's entry probe. */
#pragma once

#include "target/code/extents.h"

#define ENTRY_PATCHES_CODE \
	"the loader rewrites this file's code (text relocations): build it with -fPIC"
#define ENTRY_IN_ATOMIC \
	"it is inside an atomic operation, which a probe would keep from ever ending"

struct entry {
	__u64 start; /* of the function */
	struct insn insn; /* the probed one */
	unsigned int skipped;
	bool after_stack_check;
	const char *no_uprobe; /* why only a patch can be there, or NULL */
};

/* `extent` holds `start`, or is NULL. Returns why there is no safe place, or NULL. */
const char *entry_choose(struct image *image, struct extent *extent, __u64 start,
			 struct entry *entry);
/* The same for an address anywhere in a function, at which a span begins or ends. */
const char *entry_choose_inside(struct image *image, struct extent *extent, __u64 address,
				struct entry *entry);
/* Whether a branch to `target` leads to the probe a second time in one call. */
bool entry_is_repeated_by(const struct entry *entry, __u64 target);

/* An interrupt or a store between a load-exclusive and its store makes the pair start again. */
bool entry_is_in_exclusive_pair(const struct image *image, const struct extent *extent,
				__u64 address);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* How a dimension names its keys. Its row in dimension_table.h says which namer it has. */
#pragma once

#include "arg_abi.h"
#include "method/method.h"
#include "target/stack/stacks.h"

struct key_names {
	const struct method_config *config;
	struct stacks *stacks;
	bool in_kernel; /* the targets are kernel functions */
	void *described; /* a tree, by dimension and key */
};

/* All members are optional. */
struct key_namer {
	bool follows_mappings; /* `describe` looks up addresses of processes in `stacks` */
	/*
	 * What a probe's record stands for. It is called at once, while the process and its files
	 * are still there. The strings must last as long as `stacks`, and the name may be NULL.
	 */
	struct stack_frame (*describe)(const struct key_names *names,
				       const struct key_detail *detail);
	/* Names one target's slices in a snapshot. */
	void (*name)(const struct key_names *names, enum dimension by, struct slices *slices);
};

#define DIMENSION(id, word, help, of, key, namer, ...) extern const struct key_namer namer;
#include "dimension_table.h"

void key_names_add(struct key_names *names, const struct key_detail *detail,
		   struct stack_frame description);
/* Gives the slices the names that were added, and joins those of one name and source. */
void key_names_apply(const struct key_names *names, enum dimension by, struct slices *slices,
		     enum key_form form);
void key_names_clear(struct key_names *names);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What loading a program shows about it, without a run. */
#pragma once

#include "target/object/object.h"

/* At this level the verifier's log has only the statistics. */
#define LOG_LEVEL_STATISTICS 4

struct verified_prog {
	const struct object_file *file;
	char *name;
	char tag[17];
	struct notes notes;
	__u64 instructions; /* that the verifier went through, over all paths */
	__u64 code_bytes; /* of its BPF code, as the verifier left it */
	VEC(__u32) stack_bytes; /* of each function that the verifier kept, in their order */
};

/* The programs of one file that have been loaded so far. */
struct verified {
	struct verified_prog *items;
	size_t count;
	size_t room;
	VEC(char *) rejected; /* the names of those that the kernel refused beside another */
};

/*
 * Adds the program and those that it may tail-call, by loading an instance of its own, unless they
 * came with an earlier one. Gives its target the tag and the notes. If it `runs`, all must load.
 */
int verified_read(const struct object *like, struct verified *verified, bool runs);
/* NULL if it has not been added. */
const struct verified_prog *verified_find(const struct verified *verified,
					  const struct object_file *file, const char *name);
void verified_clear(struct verified *verified);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What loading a program shows about it, without a run. */
#pragma once

#include "target/object/object.h"

/* At this level the verifier's log has only the statistics. */
#define LOG_LEVEL_STATISTICS 4

struct verified_prog {
	char *name;
	__u64 instructions; /* that the verifier went through, over all paths */
	__u64 code_bytes; /* of its BPF code, as the verifier left it */
	VEC(__u32) stack_bytes; /* of each function that the verifier kept, in their order */
};

/* The program, and those that are loaded with it for its tail calls. */
struct verified {
	struct verified_prog *items;
	size_t count;
	size_t room;
};

/* Loads an instance of its own. */
int verified_read(const struct object *like, struct verified *verified);
/* The program must be one of them. */
const struct verified_prog *verified_find(const struct verified *verified, const char *name);
void verified_clear(struct verified *verified);

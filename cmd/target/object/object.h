/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* One instance of a program in an object file. Its maps are always new, and never pinned. */
#pragma once

#include "target/object/object_file.h"
#include "target/object/runnable.h"
#include "target/target.h"

/* A map or a program, by the name under which it could be pinned. */
struct pin {
	const char *name;
	int fd;
	bool is_prog;
};

struct pins {
	struct pin *items;
	size_t count;
	size_t room;
};

struct object {
	const struct object_file *file;
	struct target *target;
	const struct runnable *runnable; /* NULL if the kernel cannot test-run it */
	/* Set by object_parse(). */
	struct bpf_object *bpf;
	struct bpf_program *program;
	VEC(int) legacy_fds;
	struct object *with; /* likewise for file->with; it has no `program` */
	bool is_loaded;
};

/* For a program of `file`, which must outlive it. Adds its target. */
struct object object_of(const struct object_file *file, const struct bpf_program *program,
			struct targets *targets);
/* Another instance of the same program, not yet parsed. */
struct object object_like(const struct object *object);
/* Gets it ready to load, with the programs that it may tail-call. */
int object_parse(struct object *object);
/* Shows the end of the verifier's log if the kernel refuses. */
int object_load(struct object *object);
int object_load_quietly(struct object *object);
/* Whether it, or a further object, has a program array. */
bool object_has_tail_calls(const struct object *object);
/* The descriptor of a map that it, or a further object, has created so far; or -1. */
int object_find_map(const struct object *object, const char *name);
/* The maps and the programs that were loaded. Free with vec_free(). */
void object_list_pins(const struct object *object, struct pins *pins);
void object_clear(struct object *object);

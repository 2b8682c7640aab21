/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A program in an object file, as a target. Its maps are always new, and never pinned. */
#pragma once

#include "host/input.h"
#include "bench/setup.h"
#include "bench/runnable.h"
#include "target/target.h"

#define OBJECT_MAX_BYTES (256U << 20)

struct object {
	char *path;
	const char *name; /* what followed the colon, or NULL */
	struct bytes image;
	struct bpf_object *bpf;
	/* Set by object_select(). */
	struct bpf_program *program;
	const struct runnable *runnable;
	struct target *target;
};

/* Reads and parses FILE[:NAME] into a zeroed object. `word` must outlive it. */
int object_open(const char *word, struct object *object);
/* Takes the program that was named, else the only one, else `otherwise`. Adds its target. */
int object_select(struct object *object, const char *otherwise, struct targets *targets);
/* Shows the end of the verifier's log if the kernel refuses. */
int object_load(struct object *object);
/* The maps and the programs that were loaded. Free with vec_free(). */
void object_list_pins(const struct object *object, struct pins *pins);
/*
 * Loads the program again, on the same maps, and returns its descriptor, which `*out` owns. Fails
 * in silence, since the first one still serves.
 */
int object_load_copy(const struct object *object, struct bpf_object **out);
void object_clear(struct object *object);

DEFINE_CLEANUP(struct bpf_object *, bpf_object__close)

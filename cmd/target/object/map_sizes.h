/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What an object leaves for its loader to say about its maps: `map NAME=ENTRIES`, and defaults. */
#pragma once

#include "base/note.h"
#include "target/object/legacy_maps.h"

struct map_def {
	char *name; /* OUTER.inner for the definition of an outer map's values */
	struct legacy_def def;
	bool has_default_size;
	bool is_resized; /* by default or by `map` */
	int inner; /* the index of an outer map's inner one; else -1 */
	int inner_fd; /* -1 where libbpf creates the inner map, if any */
};

struct map_sizes {
	VEC(struct map_def) maps;
	/* For the outer maps that define no inner one; all zeroes if there are none. */
	struct legacy_def default_inner;
};

/* Lists the maps, and gives defaults for what their definitions lack. */
void map_sizes_read(struct map_sizes *sizes, const struct bpf_object *bpf,
		    const struct legacy_maps *legacy);
/* -ENOENT, in silence, if the object has no such map. Other errors are logged. */
int map_sizes_set(struct map_sizes *sizes, const char *path, const char *assignment);
/* Logs that the object has no such map, and which it has. */
int map_sizes_reject(const struct map_sizes *sizes, const char *path, const char *assignment);
/* To a parse of the same object, before it is loaded. */
void map_sizes_apply(const struct map_sizes *sizes, struct bpf_object *bpf);
/* Creates the inner maps that loads take as models. Call it again when the default has changed. */
int map_sizes_create_inners(struct map_sizes *sizes, const char *path);
/* Returns a descriptor. A legacy map has the same index here as in its own list. */
int map_def_create(const struct map_def *map, const char *path);
/* Changes the default inner map to what the verifier's log asks for. False if it asks nothing. */
bool map_sizes_fit_inner(struct map_sizes *sizes, const char *log);
void map_sizes_add_notes(const struct map_sizes *sizes, struct notes *notes);
void map_sizes_clear(struct map_sizes *sizes);

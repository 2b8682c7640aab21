/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What an object leaves for its loader to say about its maps: `map NAME=ENTRIES`, and defaults. */
#pragma once

#include "base/note.h"
#include "target/object/legacy_maps.h"

/* Two files, each with a counted copy, and as much again for a reload. */
#define MAP_MAX_INSTANCES 8

struct map_def {
	char *name; /* OUTER.inner for the definition of an outer map's values */
	struct legacy_def def;
	bool has_default_size;
	bool is_resized; /* by default, by `map` or by `like` */
	bool is_set; /* by `map` */
	bool is_shared; /* an earlier object has it, and creates it */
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
/* Marks the maps that both have. It fails if they define one differently. */
int map_sizes_share(struct map_sizes *earlier, const char *earlier_path, struct map_sizes *later,
		    const char *later_path);
/* NULL if it has none of that name. */
struct map_def *map_sizes_find(const struct map_sizes *sizes, const char *name);
/* Defines the inner map of an outer one that has none. The maps move. */
void map_sizes_add_inner(struct map_sizes *sizes, size_t outer, struct legacy_def def);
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

void map_def_resize(struct map_def *map, __u32 max_entries);
/* The kernel's memory for each of `max_entries`. */
__u64 map_entry_bytes(const struct legacy_def *def);

static inline bool map_type_is_array(__u32 type)
{
	return type == BPF_MAP_TYPE_ARRAY || type == BPF_MAP_TYPE_PERCPU_ARRAY;
}

static inline bool map_type_is_outer(__u32 type)
{
	return type == BPF_MAP_TYPE_ARRAY_OF_MAPS || type == BPF_MAP_TYPE_HASH_OF_MAPS;
}

static inline bool map_type_is_per_cpu(__u32 type)
{
	return type == BPF_MAP_TYPE_PERCPU_ARRAY || type == BPF_MAP_TYPE_PERCPU_HASH ||
	       type == BPF_MAP_TYPE_LRU_PERCPU_HASH;
}

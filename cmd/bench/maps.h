/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The maps of a loaded object, inner maps included, and the readers of its event buffers. */
#pragma once

#include "target/object/object.h"

/* The entries of a map, as the batch operations take them. */
struct map_entries {
	char *keys;
	char *values;
	__u32 count;
};

struct bench_map {
	const char *name; /* an inner map has that of its outer map */
	bool is_inner;
	bool is_used; /* by the program or its tail callees */
	int fd;
	struct bpf_map_info info;
	/* Of a ring buffer. */
	unsigned long *consumer_pos;
	unsigned long *producer_pos;
	/* See map_state.h. */
	struct map_entries saved;
	bool is_saved;
};

struct bench_maps {
	VEC(struct bench_map) list;
	void *perf_buffer; /* the mapping keeps its event open */
	bool has_unsaved; /* a program may write to a map that maps_save() could not read */
	bool compared; /* maps_compare() has run */
};

/* Finds them after `setup`, and gives each perf event array a buffer that is never full. */
int maps_open(struct bench_maps *maps, const struct pins *pins, int prog_fd);
/* Makes room in the ring buffers. True if one of them was more than half full. */
bool maps_drain(const struct bench_maps *maps);
/* Adds `map_changed` for each map whose helpers may do other work than in the old object. */
void maps_note_changes(const struct bench_maps *old, const struct bench_maps *new,
		       struct notes *notes);
void map_entries_clear(struct map_entries *entries);
void maps_clear(struct bench_maps *maps);

static inline bool map_is_array(const struct bench_map *map)
{
	return map->info.type == BPF_MAP_TYPE_ARRAY || map->info.type == BPF_MAP_TYPE_PERCPU_ARRAY;
}

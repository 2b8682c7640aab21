/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The maps of a loaded object, inner maps included, and the readers of its event buffers. */
#pragma once

#include "bench/map_entries.h"
#include "target/object/object.h"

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
	struct map_entries to_delete, to_update; /* what put it back after the latest pass */
	bool changes_alike; /* two passes have changed the same keys */
};

struct bench_maps {
	VEC(struct bench_map) list;
	void *perf_buffer; /* the mapping keeps its event open */
	bool has_unsaved; /* a program may write to a map that maps_save() could not read */
	bool compared; /* after a pass; the maps that it left alone are no longer `is_saved` */
};

/* Finds them after `setup`, and gives each perf event array a buffer that is never full. */
int maps_open(struct bench_maps *maps, const struct pins *pins, int prog_fd);
/* NULL if it is none of them. */
struct bench_map *maps_find_id(const struct bench_maps *maps, __u32 id);
const char *map_type_name(const struct bench_map *map);
/* Makes room in the ring buffers. True if one of them was more than half full. */
bool maps_drain(const struct bench_maps *maps);
/* Adds `map_changed` for each map whose helpers may do other work than in the old object. */
void maps_note_changes(const struct bench_maps *old, const struct bench_maps *new,
		       struct notes *notes);
void maps_clear(struct bench_maps *maps);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `like PROG`: what each load of an object gets from a live program. */
#pragma once

#include "bench/like/live.h"
#include "bench/maps.h"

struct map_copy {
	const char *name; /* in the object */
	struct legacy_def def;
	struct legacy_def inner; /* of an outer map */
	bool has_inner_size; /* it holds for all, in place of each live inner map's */
	const struct live_map *from; /* NULL if it is not copied */
	const char *failure; /* why not */
};

/* The program of the build that stands for a live one. */
struct prog_copy {
	const struct object_file *file; /* NULL if there is none */
	const char *name;
};

struct like_plan {
	const struct live *live;
	VEC(struct map_copy) maps;
	struct prog_copy *progs; /* by the index in live->progs */
	struct notes notes; /* on all but whole maps */
	bool was_filled; /* once, which has shown what fits */
};

/* Pairs up maps, variables and programs, and gives the file its sizes, settings and `like`. */
int like_plan(struct like_plan *plan, struct live *live, struct object_file *file);
void like_plan_clear(struct like_plan *plan);

/* Fills the maps of a loaded instance, in its network namespace. */
int like_fill(struct like_plan *plan, const struct object *object);
/* Says what was not copied, of the maps that the program uses. */
void like_add_notes(const struct like_plan *plan, const struct bench_maps *maps,
		    struct notes *notes);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `prog annotate ... object FILE`: the files that the sampled programs were loaded from. */
#pragma once

#include "target/object/object_file.h"
#include "target/prog/lines.h"

struct program_object {
	struct object_file file;
	struct names names;
	struct object_source source;
};

struct program_objects {
	struct program_object *items;
	size_t count;
};

int program_objects_open(const struct args *args, struct program_objects *objects);
/*
 * prog_lines_read() with the inlined functions. -ENOENT, in silence, if no object has a program of
 * that name. It fails if the loaded program is none of those that have.
 */
int program_objects_read_lines(const struct program_objects *objects, struct prog_scan *scan,
			       const struct target *target, struct prog_lines *lines);
void program_objects_clear(struct program_objects *objects);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* `prog annotate ... object FILE`: the file that the sampled programs were loaded from. */
#pragma once

#include "target/object/object_file.h"
#include "target/prog/lines.h"

struct program_object {
	struct object_file file;
	struct names names;
	struct object_source source;
};

int program_object_open(const char *path, struct program_object *object);
/* Whether it has a program of that name. */
bool program_object_has(const struct program_object *object, const struct target *target);
/* prog_lines_read() with the inlined functions. Fails if the loaded program is another one. */
int program_object_read_lines(const struct program_object *object, struct prog_scan *scan,
			      const struct target *target, struct prog_lines *lines);
void program_object_clear(struct program_object *object);

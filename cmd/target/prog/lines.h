/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From addresses in a program's JIT code to the source lines in its BTF. */
#pragma once

#include "target/object/source.h"
#include "target/prog/prog.h"

struct line_span {
	__u64 address; /* it reaches to the next span's */
	const char *function; /* the one that the kernel knows */
	const struct inline_frame *inlined; /* the line's own function may lie deeper still */
	const struct source_line *line;
};

struct prog_lines {
	struct source_line *lines;
	size_t line_count;
	VEC(struct line_span) spans; /* ascending */
	bool has_places;
	bool has_text;
};

/*
 * A program without line information gets one line, with number 0, for each function. `source`,
 * which may be NULL, gives the inlined functions. Returns the name of a function that it lacks, or
 * NULL.
 */
const char *prog_lines_read(struct prog_scan *scan, const struct target *target,
			    const struct object_source *source, struct prog_lines *lines);
/* `address` must lie in one of the program's functions. */
const struct line_span *prog_lines_find(const struct prog_lines *lines, __u64 address);
void prog_lines_clear(struct prog_lines *lines);

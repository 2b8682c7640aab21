/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From addresses in a program's JIT code to the source lines in its BTF. */
#pragma once

#include "target/prog/prog.h"

/* One line in one function. With `number` 0, it stands for code that has no line. */
struct source_line {
	const struct target *target;
	const char *function;
	char *file;
	char *text; /* NULL where BTF has only the place */
	__u32 number;
};

struct line_span {
	__u64 address; /* it reaches to the next span's */
	const struct source_line *line;
};

struct prog_lines {
	struct source_line *lines;
	size_t line_count;
	VEC(struct line_span) spans; /* ascending */
	bool has_places;
	bool has_text;
};

/* A program without line information gets one line, with number 0, for each function. */
void prog_lines_read(struct prog_survey *survey, const struct target *target,
		     struct prog_lines *lines);
/* `address` must lie in one of the program's functions. */
const struct source_line *prog_lines_find(const struct prog_lines *lines, __u64 address);
void prog_lines_clear(struct prog_lines *lines);

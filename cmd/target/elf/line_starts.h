/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Where the code of a source line begins, by the debug information. */
#pragma once

#include "target/elf/image.h"

/* A place where the code of a line begins. */
struct line_start {
	__u64 address;
	__u64 copy; /* tells the functions, and the inlined copies of one, apart */
	int column;
	bool is_optimized; /* the compiler may have moved, merged or dropped the line's code */
	bool follows; /* another start leads to it within the line, so it is none after all */
};

/* By copy and address. */
struct line_starts {
	struct line_start *items;
	size_t count;
	size_t room;
};

/* `file` is the end of a path. Logs why if the line has no code, or several files have it. */
int line_starts_find(struct image *image, const char *file, int line, struct line_starts *starts);
void line_starts_clear(struct line_starts *starts);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From source lines to code and back, by the debug information. */
#pragma once

#include "base/names.h"
#include "target/elf/image.h"

/* A place where the code of a line begins. */
struct line_start {
	__u64 address;
	__u64 copy; /* tells the functions, and the inlined copies of one, apart */
	int column;
};

/* By copy and address. */
struct line_starts {
	struct line_start *items;
	size_t count;
	size_t room;
};

/* `file` is the end of a path. Logs why if the line has no code, or several files have it. */
int lines_find(struct image *image, const char *file, int line, struct line_starts *starts);
void line_starts_clear(struct line_starts *starts);

/* A function that was running, and where in it. */
struct stack_frame {
	const char *name;
	const char *source; /* "file.c:12", or NULL */
	bool in_kernel;
};

struct stack_frames {
	struct stack_frame *items;
	size_t count;
	size_t room;
};

/* Appends the functions that are inlined at `address`, innermost first, and then `function`. */
void lines_add_frames(struct image *image, __u64 address, const char *function, struct names *names,
		      struct stack_frames *frames);

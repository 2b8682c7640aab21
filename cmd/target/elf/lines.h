/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From code to its source line and inlined functions, by the debug information. */
#pragma once

#include "base/names.h"
#include "target/elf/image.h"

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

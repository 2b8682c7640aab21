/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Which functions the compiler copied into their callers, from the debug information. */
#pragma once

#include "target/elf/image.h"

/* A function of the source. The name, which is mangled, belongs to the image. */
struct origin {
	const char *name;
	int line; /* tells static functions of one name apart */
	__u64 address; /* of a copy that can be called */
};

struct origins {
	struct origin *items;
	size_t count;
	size_t room;
};

struct inlined {
	struct origins copies; /* by name and line, one for each inlined copy */
	struct origins bodies; /* by address */
};

/*
 * In a file with much debug information, reads only the compilation units that hold `addresses`,
 * which are sorted. Without any, it finds nothing.
 */
void inlined_read(struct image *image, const __u64 *addresses, size_t count,
		  struct inlined *inlined);
/* How many inlined copies the function at that address has. */
size_t inlined_copies(const struct inlined *inlined, __u64 address);
bool inlined_has_name(const struct inlined *inlined, const char *name);
void inlined_clear(struct inlined *inlined);

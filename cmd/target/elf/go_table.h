/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The function table of Go 1.18 and later, as the runtime's symtab.go declares it. */
#pragma once

#include "target/elf/image.h"

struct go_function {
	const char *name; /* lasts as long as the image */
	__u64 address;
	/* Without the padding that follows; 0 for what is no Go code, such as cgo's C. */
	__u64 size;
	bool assembly;
	bool has_argument_map; /* the garbage collector is told which arguments are pointers */
};

/* By address. */
struct go_functions {
	struct go_function *items;
	size_t count;
	size_t room;
};

/* False, and `functions` stays empty, if the file has no such table or it is damaged. */
bool go_table_read(struct image *image, struct go_functions *functions);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* From the GLOB of a selector to the functions of one binary. */
#pragma once

#include "target/code/extents.h"

/* A function that a selector asked for. */
struct pick {
	const struct symbol *symbol; /* for an IFUNC, the name that was asked for */
	__u64 address; /* for an IFUNC, of one implementation */
	size_t selector;
	bool named;
	bool alternative;
	bool chosen; /* the IFUNC's process is known to use this implementation */
	const char *error;
};

/* A binary, with what is known of its functions. */
struct catalog {
	struct image *image;
	struct symbols symbols;
	struct extents extents;
	VEC(struct pick) picks;
	VEC(struct symbol *) unnamed; /* for the functions that were picked by address */
};

int catalog_open(struct binary *binary, pid_t pid, struct catalog **out);
/* Adds to the picks. False if nothing matches. */
bool catalog_try(struct catalog *catalog, const char *glob, size_t selector);
/* The same, but logs why nothing matches. */
int catalog_select(struct catalog *catalog, const char *glob, size_t selector);
/* Removes the picks whose code has a name that matches. False if no function has. */
bool catalog_drop(struct catalog *catalog, const char *glob);
void catalog_free(struct catalog *catalog);

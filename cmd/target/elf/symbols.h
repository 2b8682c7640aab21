/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The functions that a binary names. */
#pragma once

#include "target/elf/image.h"

struct symbol {
	const char *name; /* without its version */
	const char *version; /* or NULL */
	const char *source; /* the file of a static function, or NULL */
	__u64 address; /* always in executable code */
	__u64 size; /* 0 if unknown */
	unsigned int stem_length; /* of the name, less a suffix such as ".isra.0" or ".cold" */
	unsigned int parent_length; /* of the name, less a last ".word" or ".word.N"; or 0 */
	bool old_version; /* not the version that a new link would choose */
	bool local;
	bool ifunc; /* the address is that of the resolver */
	bool named_as_part; /* of a function, as "f.cold" is; parts.h knows of others */
	bool goroutine;
	bool is_go_assembly;
	bool has_namesakes; /* other instances of a generic Rust function */

	/* Set by names.c at first need; each is NULL where it would add nothing. */
	bool spelled;
	char *stem;
	char *demangled;
	char *demangled_stem;
	char *bare; /* the demangled stem without parameters or ABI tags */
	char *generic; /* the same, or a Go name, without type arguments either */

	char *instance; /* tells it from other instances of its name; see generics.h. Or NULL. */
};

/* By address. They last no longer than their image. */
struct symbols {
	struct symbol *items;
	size_t count;
	size_t room;
	VEC(char *) copies; /* of the names that the file does not hold as they are */
	bool stripped; /* only exported functions are known */
};

void symbols_read(struct image *image, struct symbols *symbols);
/* The first symbol at that address, or NULL. */
const struct symbol *symbols_at(const struct symbols *symbols, __u64 address);
void symbols_clear(struct symbols *symbols);

/*
 * For the readers of symbol tables. NULL if the address is not in code; `name` may have a version.
 * Unless the file is Go's, `name` must last as long as the image.
 */
struct symbol *symbols_add(struct symbols *symbols, const struct image *image, const char *name,
			   __u64 address, __u64 size);
/*
 * Reads the table that the Go runtime keeps even in a stripped binary. If `symbols`, which must be
 * in order, has the functions already, it only learns which of them run with a goroutine.
 */
void symbols_read_go(struct image *image, struct symbols *symbols);

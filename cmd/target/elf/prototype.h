/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A function's integer and pointer arguments, as far as its debug information shows them. */
#pragma once

#include "target/elf/dies.h"
#include "target/elf/image.h"

/* As many as `arg` can name. */
#define PROTOTYPE_MAX_ARGS 16

/* What is passed in one register or stack slot. */
struct prototype_arg {
	__u8 size;
	bool is_signed;
	bool has_length; /* a pointer of Rust's, such as &str, with its length in the next one */
	int parameter; /* which of those that DWARF lists it is, from 1; 0 for a result's address */
};

/* All zeroes says nothing. */
struct prototype {
	struct prototype_arg args[PROTOTYPE_MAX_ARGS];
	size_t count; /* up to the first whose place is not plain, such as a structure */
	bool is_complete; /* it has no others */
	bool has_lengths; /* some argument has, perhaps past `count` */
	size_t first_lost; /* from 1: the first that the compiler may have taken out; or 0 */
	Dwarf_Die function; /* its `addr` is NULL without debug information */
	/* A function that is also inlined has all its parameters, in order, only in its origin. */
	Dwarf_Die origin;
};

struct prototype prototype_read(struct image *image, __u64 address);

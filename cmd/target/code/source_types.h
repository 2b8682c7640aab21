/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A function's parameters and their types, whether DWARF or BTF describes them. */
#pragma once

#include <elfutils/libdw.h>
#include <stdbool.h>

#include "arg_abi.h"
#include "base/vec.h"

enum type_kind {
	TYPE_OTHER,
	TYPE_INTEGER,
	TYPE_POINTER,
	TYPE_ARRAY,
	TYPE_STRUCT, /* or a class, or a union */
};

/* Without typedefs and qualifiers. All zeroes is one of which nothing can be read. */
struct source_type {
	const struct type_reader *reader;
	enum type_kind kind;
	const char *name; /* or NULL */
	__u64 size;
	bool is_signed;
	bool is_reference; /* a pointer that the source uses as the value that it points at */
	union {
		Dwarf_Die die;
		struct {
			const struct btf *btf;
			__u32 id;
		};
	};
};

struct source_member {
	const char *name; /* NULL for a base class or an anonymous member */
	struct source_type type;
	__u64 bit_offset;
	__u32 bits; /* of a bit field, or 0 */
};

struct source_members {
	struct source_member *items;
	size_t count;
	size_t room;
};

struct type_reader {
	/* What a pointer points at, or an array holds. */
	struct source_type (*target)(const struct source_type *type);
	/* Appends those of a structure. */
	void (*members)(const struct source_type *type, struct source_members *members);
};

/* More than Go has registers for arguments. */
#define PARAMETER_PIECES 17

/* Some bytes of a value, in a register or in memory. */
struct value_piece {
	__u64 offset;
	__u64 size;
	struct arg_place place;
};

/* As it is at the function's entry. What no piece covers cannot be read. */
struct parameter {
	const char *name; /* or NULL */
	struct source_type type;
	struct value_piece pieces[PARAMETER_PIECES];
	size_t piece_count;
};

/* In the order of the source. */
struct parameters {
	struct parameter *items;
	size_t count;
	size_t room;
};

static inline void parameters_clear(struct parameters *parameters)
{
	vec_free(parameters);
}

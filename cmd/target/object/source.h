/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * From the instructions in a BPF object to their source. DWARF gives each one's line and inlined
 * function. BTF gives the text, and the lines where there is no DWARF.
 */
#pragma once

#include "target/object/debug_info.h"

/* Instructions that follow each other, and have the same line and function. */
struct source_span {
	__u64 address;
	const struct inline_frame *inlined;
	struct line_record record; /* all zeroes where there is none */
	bool is_in_btf; /* a record of the BTF begins here */
	const struct source_line *line; /* its function is the innermost one */
};

struct source_func {
	const char *name;
	__u64 address;
	__u32 slots;
	const unsigned char *code; /* in the image, not yet relocated */
	const struct source_span *spans; /* the first begins where the function does */
	size_t span_count;
};

struct object_source {
	struct btf *btf; /* or NULL */
	VEC(struct source_func) funcs; /* by address */
	VEC(struct source_span) spans; /* likewise */
	VEC(struct source_line) lines; /* by function, file and number */
	struct debug_info dwarf;
	bool has_lines;
	bool has_text;
};

/* What the object lacks is left out. The names of functions go into `names`. */
void object_source_read(const struct bytes *image, struct names *names,
			struct object_source *source);
/* Says what it lacks, and how to build an object that has it. */
void object_source_add_notes(const struct object_source *source, bool needs_text,
			     struct notes *notes);
void object_source_clear(struct object_source *source);

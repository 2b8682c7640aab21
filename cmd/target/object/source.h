/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * From the instructions in a BPF object to their source. The lines come from its BTF, as those of a
 * loaded program do, and the inlined functions from its DWARF.
 */
#pragma once

#include "base/names.h"
#include "host/input.h"
#include "target/source_line.h"

/* An address is the number of a section, times 2^32, and an offset in bytes. */
#define SOURCE_SECTION_SHIFT 32

/* The code from one line record to the next. */
struct source_span {
	__u64 address;
	const struct inline_frame *inlined;
	struct line_record record; /* all zeroes where there is none */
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
	VEC(struct inline_frame *) frames;
	bool has_lines;
	bool has_text;
	bool has_dwarf;
};

/* What the object lacks is left out. The names of functions go into `names`. */
void object_source_read(const struct bytes *image, struct names *names,
			struct object_source *source);
/* Says what it lacks, and how to build an object that has it. */
void object_source_add_notes(const struct object_source *source, bool needs_text,
			     struct notes *notes);
void object_source_clear(struct object_source *source);

/* The first span at or after the address, or the end of all spans. */
struct source_span *object_source_seek(const struct object_source *source, __u64 address);

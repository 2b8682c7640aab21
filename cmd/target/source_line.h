/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Places in the source of a BPF program, whether it is loaded or in a file. */
#pragma once

#include <bpf/btf.h>
#include <linux/bpf.h>

#include "target/target.h"

#define NO_LINES_NOTE "it has no line information; build it with -g, and keep its BTF"
#define NO_SOURCE_NOTE \
	"its BTF has line numbers but no text, as after -fdebug-prefix-map; look them up in its source"

/* What BTF says of the code from one instruction on. The strings are the BTF's. */
struct line_record {
	const char *file;
	const char *text;
	__u32 number; /* 0 for code that the compiler made up or merged */
	__u32 column;
};

/* One line in one function. With `number` 0, it stands for code that has no line. */
struct source_line {
	const struct target *target; /* of a loaded program */
	const char *function;
	char *file;
	char *text; /* NULL where BTF has only the place */
	__u32 number;
	__u32 slots; /* in a file: how much code it has */
};

/* A function and, through `caller`, those that it runs inside. Equal names are equal pointers. */
struct inline_frame {
	const char *name;
	const struct inline_frame *caller;
};

struct line_record line_record_of(const struct bpf_line_info *info, const struct btf *btf);
/* It borrows `function`. */
struct source_line source_line_of(const char *function, const struct line_record *record);
/* "filter.c:12", without the directory, or "-". The caller frees it. */
char *source_line_location(const struct source_line *line);
void source_line_clear(struct source_line *line);

/* The outer part of `a` that has the same names as that of `b`. It may be NULL, as they may. */
const struct inline_frame *inline_frames_common(const struct inline_frame *a,
						const struct inline_frame *b);

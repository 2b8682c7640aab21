/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The lines and the inlined functions of a BPF object, from its DWARF. */
#pragma once

#include "base/names.h"
#include "host/input.h"
#include "target/source_line.h"

/* An address is the number of a section, times 2^32, and an offset in bytes. */
#define SOURCE_SECTION_SHIFT 32

/* It holds from its address to the next one's. */
struct debug_line {
	__u64 address;
	const char *file;
	__u32 number; /* 0 for code that has no line */
};

struct debug_range {
	__u64 start;
	__u64 end;
	const struct inline_frame *frame;
};

struct debug_info {
	VEC(struct debug_line) lines; /* one at most for an address */
	VEC(struct debug_range) ranges; /* a function comes before those that are inlined in it */
	VEC(struct inline_frame *) frames;
	bool is_present;
};

/* Into a zeroed `info`. The names of functions and files go into `names`. */
void debug_info_read(const struct bytes *image, struct names *names, struct debug_info *info);
void debug_info_clear(struct debug_info *info);

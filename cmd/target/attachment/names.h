/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Naming the functions that programs are attached to, which takes symbols. Nothing is logged. */
#pragma once

#include "host/ksyms.h"
#include "target/elf/symbols.h"
#include "target/prog/scan.h"

/* What has been read for that. It begins with `scan`, and all else zero. */
struct function_names {
	struct prog_scan *scan;
	struct ksyms ksyms;
	bool has_ksyms;
	__u64 file; /* the latest, as an attachment's `object` */
	struct binary *binary;
	struct image *image; /* NULL if it cannot be read */
	struct symbols symbols;
};

/* Completes `where`, and finds `insn` and `in_program`. */
void attachment_name(struct function_names *names, struct attachment *attachment);
void function_names_clear(struct function_names *names);

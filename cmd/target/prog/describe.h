/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the kernel tells about one program. Nothing is logged. */
#pragma once

#include "target/prog/prog.h"

/* The whole name, for the caller to free. The kernel's own field ends after 15 characters. */
char *prog_whole_name(struct prog_scan *scan, int fd, const struct bpf_prog_info *info);

/* NULL unless that type is a function. `btf` may be NULL. */
const char *prog_func_name(const struct btf *btf, __u32 btf_id);
void prog_format_tag(const struct bpf_prog_info *info, char tag[17]);

/* The result has one user. */
int prog_describe(struct prog_scan *scan, int fd, struct prog **out);
/* Frees it with its last user. */
void prog_release(struct prog *prog);
DEFINE_CLEANUP(struct prog *, prog_release)

/*
 * Sets makes_tail_calls from the translated instructions. Where the kernel hid which helper a call
 * goes to, it counts as a tail call if the program `has_array`.
 */
void prog_mark_tail_calls(struct prog *prog, const struct bpf_insn *insns, size_t count,
			  bool has_array);

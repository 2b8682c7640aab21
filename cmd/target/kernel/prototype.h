/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What BTF says about a kernel function's arguments and result. */
#pragma once

#include <bpf/btf.h>

#include "target/kernel/functions.h"

/* Both take a function's id. This returns why fentry cannot take such a function, or NULL. */
const char *prototype_place_ret(const struct btf *btf, __u32 id, struct arg_place *ret);
/*
 * Fills in target->arg_places, for a context that has the parameters after the first `skipped`, and
 * adds the notes.
 */
void prototype_place_args(const struct btf *btf, __u32 id, __u32 skipped,
			  const struct arg_specs *specs, struct target *target);

/* It begins with `btf` alone, and must not move. Starting one takes long for a kernel's BTF. */
struct prototype_writer {
	const struct btf *btf;
	struct btf_dump *dump;
	FILE *out;
};

/* "ssize_t vfs_read(struct file *file, ...)". The caller frees it. */
char *prototype_text(struct prototype_writer *writer, __u32 id);
void prototype_writer_clear(struct prototype_writer *writer);

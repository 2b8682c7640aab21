/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What BTF says about a kernel function's arguments and result. */
#pragma once

#include <bpf/btf.h>

#include "target/kernel/functions.h"

/* Fills in the places. Returns why fentry cannot take such a function, or NULL. */
const char *prototype_place_args(const struct btf *btf, const struct arg_specs *specs,
				 struct kernel_func *func);
/* "ssize_t vfs_read(struct file *file, ...)". The caller frees it. */
char *prototype_text(const struct btf *btf, __u32 id);

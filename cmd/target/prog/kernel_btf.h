/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The BTF of the kernel and its modules, loaded when it is first asked for. */
#pragma once

#include <linux/types.h>

/* All zeroes is a new one. */
struct kernel_btf {
	struct btf *vmlinux;
	struct btf *module;
};

/* The kernel's or, for its later types, that module's. Valid until the next call. */
const struct btf *kernel_btf_with_type(struct kernel_btf *self, __u32 btf_id, __u32 type_id);
void kernel_btf_clear(struct kernel_btf *self);

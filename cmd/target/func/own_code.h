/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Code in bpfprof's own file, which may have no symbols. */
#pragma once

#include <linux/types.h>

#include "target/func/binary.h"

/* Opens that file, and finds where `size` bytes of `code` lie in it. Release it after a failure
 * too. */
int own_code_open(const void *code, size_t size, struct binary **self, __u64 *offset);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The hook's machine code, as hook/ builds it. It begins with a struct hook_header. */
#pragma once

#include <linux/types.h>

extern const __u8 hook_code[];
extern const __u32 hook_code_size;

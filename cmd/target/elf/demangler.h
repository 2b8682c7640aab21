/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* C++ and Rust names. This is apart because libiberty's header clashes with base/mem.h. */
#pragma once

#include <stdbool.h>

/* Back-references let a short name stand for gigabytes, so longer results count as failures. */
#define DEMANGLED_MAX 16384

bool demangle_name(const char *name, bool parameters, char text[DEMANGLED_MAX]);

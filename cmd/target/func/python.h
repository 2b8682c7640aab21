/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Python's extension modules, which no ELF file names: the interpreter loads them on import. */
#pragma once

#include <stdbool.h>

/* Whether the file, such as _json.cpython-311-x86_64-linux-gnu.so, is the module `name`. */
bool python_module_has_name(const char *path, const char *name);

/*
 * Looks where `interpreter` would, with our environment and the arguments in `argv`. Sets `*path`,
 * for the caller to free, if there is such a module. Fails, logged, if several packages have one.
 */
int python_find_module(const char *interpreter, char *const *argv, const char *name, char **path);

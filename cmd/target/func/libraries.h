/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Finding a shared library by its short name, as the dynamic loader would. Nothing is logged. */
#pragma once

#include <stdbool.h>

/* Whether the file, such as /lib/libc.so.6 or libc-2.31.so, goes by `name`, such as libc. */
bool library_has_name(const char *path, const char *name);

/* These return a path for the caller to free, or NULL. */

/* Among the libraries that starting `program` with our environment would load. */
char *library_of_program(const char *program, const char *name);
/* In LD_LIBRARY_PATH, the loader's cache and its usual directories. */
char *library_on_machine(const char *name);

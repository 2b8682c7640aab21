/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The files of the kernel's tracing file system, mounted or not. */
#pragma once

#include <stdio.h>

/* For reading; or NULL, with errno set. Nothing is logged. */
FILE *tracefs_open(const char *name);

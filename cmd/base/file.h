/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Small files, as sysfs and procfs have them, and telling that a file has changed. Nothing is
 * logged. */
#pragma once

#include <linux/types.h>
#include <stddef.h>

#include "base/log.h"

/* Reads the first line of the file that `format` names, without its newline. */
int file_read_line(char *line, size_t size, const char *format, ...) PRINTF(3, 4);

/* Reads what follows "KEY:" on the first line of `path` that starts so. -ENODATA if none does. */
int file_read_field(char *value, size_t size, const char *path, const char *key);

/* A number that changes when the path names another file, or its file changes. 0 for none. */
__u64 file_stamp(const char *path);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The separate file that holds a stripped binary's symbols. Only local files are looked at. */
#pragma once

#include <gelf.h>
#include <sys/types.h>

/* In hexadecimal, for the caller to free; NULL if the file has none. */
char *debug_file_build_id(Elf *elf);

/*
 * Looks by build id and by debuglink, in the root of `pid` (unless 0) and then in ours, for a file
 * of the same build. Returns its descriptor and sets `found`, which the caller frees; or -1.
 */
int debug_file_open(Elf *elf, const char *path, pid_t pid, char **found);

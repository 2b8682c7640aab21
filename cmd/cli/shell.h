/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Completion scripts. They hold no grammar: each asks `bpfprof completion SHELL -- WORDS...`. */
#pragma once

/* What a script takes, on a line alone, as a request to complete these by itself. */
#define SHELL_FILES ":files"
#define SHELL_COMMANDS ":commands"

/* In the order of shell_names. */
extern const char *const shell_scripts[];

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The processes that /proc shows, and whose children they are. */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

struct kinship {
	pid_t pid;
	pid_t parent;
};

struct kinships {
	struct kinship *items;
	size_t count;
	size_t room;
};

/* Appends every process. Nothing is logged. */
int processes_list(struct kinships *kinships);
/* The parent in a line of /proc/PID/stat, or -1. */
pid_t processes_parse_parent(const char *stat);

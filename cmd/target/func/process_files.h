/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The files of a running process, which may have another root than ours. Nothing is logged. */
#pragma once

#include <linux/types.h>

#include "base/vec.h"
#include "target/func/binary.h"

/* An executable mapping of a file. */
struct mapping {
	__u64 start;
	__u64 end;
	__u64 offset;
	__u64 inode;
	char *path; /* what it was called when it was mapped */
	pid_t thread; /* through which the process's memory can be seen */
};

struct mappings {
	struct mapping *items;
	size_t count;
	size_t room;
};

/* -ESRCH if there is no such process, or it has no memory. */
int process_read_mappings(pid_t pid, struct mappings *mappings);
void mappings_clear(struct mappings *mappings);
/* Opens the very file that is mapped, even if it has been deleted. */
int mapping_open(const struct mapping *mapping, struct binary **out);
int process_open_executable(pid_t thread, struct binary **out);
/* Opens an absolute path as the process would; with a `pid` of 0, any path as we would. */
int process_open_file(pid_t pid, const char *path, struct binary **out);
/* The kernel shows us a chrooted process's files with its root in front. This is the rest. */
const char *process_own_path(pid_t pid, const char *path);

/* The address at which the process has the code at that offset of `binary`. */
int process_find_mapping(pid_t pid, const struct binary *binary, __u64 offset, __u64 *address);
int process_read_word(pid_t pid, __u64 address, __u64 *word);

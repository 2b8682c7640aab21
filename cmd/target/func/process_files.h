/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The files of a running process, which may have another root than ours. Nothing is logged. */
#pragma once

#include <linux/types.h>

#include "base/vec.h"
#include "target/func/binary.h"

/* The memfd with the pages that `method patch` has replaced. It is read as anonymous memory. */
#define PATCHED_PAGES_NAME "bpfprof-code"

struct mapping {
	__u64 start;
	__u64 end;
	__u64 offset;
	__u64 inode;
	char *path; /* what it was called when it was mapped */
	pid_t thread; /* through which the process's memory can be seen */
	dev_t dev;
	bool is_executable;
	bool is_writable;
	bool is_readable;
};

struct mappings {
	struct mapping *items;
	size_t count;
	size_t room;
};

/* The executable mappings of files. -ESRCH if there is no such process, or it has no memory. */
int process_read_mappings(pid_t pid, struct mappings *mappings);
int process_read_all_mappings(pid_t pid, struct mappings *mappings);
void mappings_clear(struct mappings *mappings);
/* 1 if the link in /proc leads to that file, 0 if to another, or a negative errno. */
int link_leads_to(int folder, const char *link, const struct binary *binary);
/* Whether it maps that file, or on an overlay, the file in any layer. */
bool mapping_is_of(const struct mapping *mapping, const struct binary *binary);

static inline bool mapping_has_offset(const struct mapping *mapping, __u64 offset)
{
	return offset - mapping->offset < mapping->end - mapping->start;
}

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
/* Once the first thread has ended, only the others show the memory and the descriptors. */
pid_t process_live_thread(pid_t pid);
/* A descriptor, which stays with one address space and so reads nothing after an exec; or -errno.
 */
int process_open_memory(pid_t pid, int mode);
/* An entry of its auxiliary vector, or 0. */
__u64 process_read_aux(pid_t pid, __u64 type);
/* An entry of the program's dynamic section as it is in memory, and the program's load bias. */
bool process_read_dynamic(pid_t pid, __s64 tag, __u64 *value, __u64 *bias);

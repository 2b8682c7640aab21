/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A file that holds functions, kept open so that renaming or deleting it changes nothing. */
#pragma once

#include <elf.h>
#include <linux/types.h>
#include <stdbool.h>
#include <sys/types.h>
#include <time.h>

#include "base/vec.h"

/* Within one func_resolve(), one file is one object: its plans can be grouped by address. */
struct binary {
	char *path; /* for people; it may name another file by now, or none */
	char *opened_as; /* the path before symbolic links were resolved, or one in /proc */
	char attach_path[32]; /* names the file in this process for as long as it is held */
	int fd; /* read-only, close-on-exec */
	dev_t dev;
	ino_t inode;
	off_t size; /* when it was opened */
	struct timespec modified;
	bool is_library;
	bool is_go; /* the kernel's return probe would crash it */
	VEC(Elf64_Phdr) segments; /* the loaded ones, once its image has been read */
	/* On an overlay: the lower file and its copy, which take the probes in its place; or NULL.
	 */
	struct binary *layers[2];
	struct binary *only_upper; /* the upper file, if `layers` has none; or NULL */
	__u64 overlay_birth; /* 0 on any other file system */
	unsigned int holders;
};

/* Opens `open_path`, a regular file, to be shown as `path`. Nothing is logged. */
int binary_open(const char *open_path, const char *path, struct binary **out);
/* The loaded segment that has the byte at that offset, or NULL. */
const Elf64_Phdr *binary_segment_at(const struct binary *binary, __u64 offset);
/* Of the bytes that the file has now, from `start` to before `end`. */
unsigned long binary_checksum(const struct binary *binary, __u64 start, __u64 end);
struct binary *binary_hold(struct binary *binary);
void binary_release(struct binary *binary);
DEFINE_CLEANUP(struct binary *, binary_release)

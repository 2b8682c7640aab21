/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Notices when a probed file changes. A probe belongs to an inode and an offset, and `cp` keeps the
 * inode, so the probes of an old build would land in the middle of a new build's instructions. A
 * read lease makes the writer wait until they are off. Nothing is logged.
 */
#pragma once

#include <linux/types.h>

#include "base/vec.h"
#include "target/func/binary.h"

/* In rising order of urgency. */
enum binary_change {
	BINARY_SAME,
	BINARY_REPLACED, /* its path names another file, or none; the probes are still safe */
	BINARY_WRITTEN, /* or about to be: the probes must come off */
};

struct binary_guard {
	const struct binary *binary;
	bool leased;
	unsigned long checksum; /* of the file at binary_guard_pause() */
	int inotify_fd; /* where there is no lease: readable after a write; else -1 */
	char *root; /* of the process that the file was found in, or NULL */
	VEC(char *) paths; /* that named the file when the guard began */
};

/*
 * The process gets SIGIO when a writer waits. `pid` is the process that runs the file, or 0. False
 * if the file has changed already.
 */
bool binary_guard_open(struct binary_guard *guard, const struct binary *binary, pid_t pid);
/* What has happened since the binary was opened. */
enum binary_change binary_guard_check(const struct binary_guard *guard);
/* A number that changes whenever what its paths name does. */
__u64 binary_guard_stamp(const struct binary_guard *guard);
/* With a lease: lets writers in, and remembers the bytes. */
void binary_guard_pause(struct binary_guard *guard);
/* Takes the lease again. -EAGAIN while a writer has the file open, -ESTALE if the bytes differ. */
int binary_guard_resume(struct binary_guard *guard);
/* Lets writers in. */
void binary_guard_release(struct binary_guard *guard);
void binary_guard_clear(struct binary_guard *guard);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the keeper knows, and what it tells bpfprof in memory that they share. */
#pragma once

#include "method/follow/restart.h"
#include "method/patch/inject/inject.h"

enum gap {
	GAP_FAILED,
	GAP_LATE, /* it was patched once it was noticed */
	GAP_EXECS,
	GAP_UNFOLLOWED, /* it needs ptrace for itself */
	GAP_UNWATCHED, /* its loader cannot tell us of new libraries */
	GAP_PRIVILEGED,
	GAP_STILL_PATCHED,
	GAPS,
};

/* The latest process that it happened to. */
struct gap_status {
	size_t count;
	pid_t pid;
	char name[PROCESS_NAME_SIZE];
	int err;
};

enum point_fate {
	POINT_PATCHED = 1,
	POINT_LEFT_ALONE = 2,
};

struct file_status {
	bool was_patched; /* with all its points, in some process */
	bool was_patched_in_part;
	bool is_rewritten; /* as of `stamp` */
	__u64 stamp;
	unsigned long checksum; /* of the code that was planned */
	int err; /* of the latest failure */
	__u8 *fates; /* by point, where some were left alone */
};

struct inject_status {
	struct gap_status gaps[GAPS];
	__u64 longest_pause_ns;
	__u64 held_ns;
	struct file_status files[];
};

/* The points of a file that are patched where others have to be left alone. */
struct variant {
	size_t file;
	bool *is_left_alone;
};

struct exec_counter;
struct loader;
struct module_patch;

/* The follower's thread has it while it runs, and the keeper's first thread otherwise. */
struct patched_family {
	const struct injection *injection;
	struct inject_status *status;
	pid_t owner; /* bpfprof */
	pid_t root;
	dev_t shared_dev;
	ino_t shared_inode;
	bool has_libraries;
	struct restarts restarts;
	struct pids members;
	struct pids skipped; /* patching these again would fail again */
	VEC(struct exec_counter) exec_counters;
	VEC(struct variant) variants;
	VEC(struct module_patch) whole_patches; /* the latest of each file that had all points */
	VEC(struct loader *) loaders;
};

static inline void family_note_gap(struct patched_family *family, enum gap gap, pid_t pid, int err)
{
	struct gap_status *status = &family->status->gaps[gap];

	status->err = err;
	if (status->pid == pid)
		return;
	status->pid = pid;
	process_name(pid, status->name);
	status->count++;
}

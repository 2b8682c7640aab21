/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Which file each process had at an address, at a given time. A process may have ended, or run
 * another program, by the time that its stack is read, so the kernel's reports of each change are
 * kept. Nothing is logged.
 */
#pragma once

#include "base/names.h"
#include "perf/ring.h"
#include "target/func/process_files.h"

/* The path of the one mapping that is kept although it has no file. */
#define VDSO_PATH "[vdso]"

/* A thread runs kernel functions after its exit has been reported. */
#define AFTERLIFE_NS NS_PER_S

/* PERF_RECORD_FORK and PERF_RECORD_EXIT. */
struct task_report {
	struct perf_event_header header;
	__u32 pid, parent, tid, parent_tid;
};

struct mapped_file {
	__u64 start;
	__u64 end;
	__u64 offset;
	__u64 inode;
	dev_t dev; /* of the superblock, which stat() need not give */
	const char *path; /* interned */
	__u64 since_ns;
};

/* One process, from its start or an exec until its end or the next. */
struct space {
	pid_t pid;
	__u64 since_ns;
	__u64 until_ns; /* when the next with its pid began, or 0 */
	__u64 exited_ns; /* when its first thread ended, which others may outlive; or 0 */
	bool is_descendant; /* of spaces.root, or that process itself */
	bool is_whole; /* it also has what was mapped before the reports began */
	VEC(struct mapped_file) files; /* the newest is last */
};

struct spaces {
	struct rings *reports;
	pid_t root; /* or 0 */
	VEC(struct space) all; /* by pid and time */
	struct names paths;
	__u64 updated_ns;
	__u64 lost;
};

/* The descendants of `pid`, unless that is 0, are read at once, in case they end soon. */
int spaces_open(struct spaces *spaces, pid_t pid);
/* Takes in the reports that wait. */
void spaces_update(struct spaces *spaces);
/* The result lasts until the next call of any of these. NULL if no file was there. */
const struct mapped_file *spaces_find(struct spaces *spaces, pid_t pid, __u64 time_ns,
				      __u64 address);
/* All that the process had mapped, at that time or later. It lasts as long. */
const struct space *spaces_whole(struct spaces *spaces, pid_t pid, __u64 time_ns);
/* Whether the process was the `pid` of spaces_open() or one of its descendants. */
bool spaces_is_descendant(struct spaces *spaces, pid_t pid, __u64 time_ns);
/* Nobody will ask about an earlier time. */
void spaces_forget(struct spaces *spaces, __u64 before_ns);
void spaces_clear(struct spaces *spaces);

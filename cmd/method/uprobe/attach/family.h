/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The processes whose calls count: COMMAND or `pid`, and its descendants. Nothing is logged, and
 * the caller keeps threads apart.
 */
#pragma once

#include "method/uprobe/attach/closer.h"
#include "host/processes.h"

struct uprobe_bpf;

struct member {
	pid_t pid;
	int pidfd;
	struct fds *links; /* by link group: those that are tied to this process */
	bool *is_linked; /* by file */
	bool may_exec_unseen; /* and no note would say that it was probed late */
};

struct family {
	struct uprobe_bpf *skel;
	struct closer *closer;
	size_t link_group_count;
	size_t file_count;
	VEC(struct member) members;
};

struct member *family_find(const struct family *family, pid_t pid);
/* The member moves at the next call. -ESRCH if the process has ended. */
int family_add(struct family *family, pid_t pid, struct member **member);
/* Hands its links to the closer. The last member takes its place. */
void family_remove(struct family *family, struct member *member);
void family_remove_ended(struct family *family);
void family_clear(struct family *family);
void family_list(const struct family *family, struct pids *members);

/* Lists every process, and marks those of the family, whether they are members yet or not. */
int family_mark(const struct uprobe_bpf *skel, const struct pids *members, struct processes *all);
/* After that: whether the probes can tell each of its processes by pid. */
bool family_is_recognisable(const struct processes *all);
/* After that: the CPU time of its processes, and of those that they have waited for. */
__u64 family_cpu_ns(const struct processes *all, bool *has_all);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The processes whose calls count: COMMAND or `pid`, and its descendants. Nothing is logged, and
 * the caller keeps threads apart.
 */
#pragma once

#include "method/uprobe/attach/closer.h"
#include "host/processes.h"
#include "target/func/binary.h"

struct uprobe_bpf;

struct member {
	pid_t pid;
	int pidfd;
	struct fds *links; /* by bundle: those that are tied to this process */
};

struct family {
	struct uprobe_bpf *skel;
	struct closer *closer;
	size_t bundle_count;
	VEC(struct member) members;
	size_t most_members;
};

struct member *family_find(const struct family *family, pid_t pid);
/* The member moves at the next call. -ESRCH if the process has ended. */
int family_add(struct family *family, pid_t pid, struct member **member);
/* Hands its links to the closer. The last member takes its place. */
void family_remove(struct family *family, struct member *member);
void family_remove_ended(struct family *family);
void family_clear(struct family *family);

/* Lists every process, and marks those of the family, whether they are members yet or not. */
int family_survey(const struct family *family, struct processes *all);
/* After a survey: whether the family has the file to itself, as far as can be seen. */
bool family_is_sole_user(const struct processes *all, const struct binary *binary);
/* After a survey: whether the probes can tell each of its processes by pid. */
bool family_is_recognisable(const struct processes *all);
/* After a survey: the CPU time of its processes, and of those that they have waited for. */
__u64 family_cpu_ns(const struct processes *all);

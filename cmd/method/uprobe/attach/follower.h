/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Sees each descendant of a child of ours before it runs its first instruction, through ptrace. A
 * thread of its own is the tracer, so nobody waits while bpfprof prints. When that thread ends, in
 * whatever way, the kernel lets every tracee go on.
 */
#pragma once

#include "host/processes.h"

/* They run on the follower's thread, one at a time. */
struct follower_hooks {
	/* Appends the processes that there are already. It is asked again until none is new. */
	void (*list)(void *context, struct pids *pids);
	/* The process is stopped. It is reported again after each exec, and maybe at other times.
	 */
	void (*present)(void *context, pid_t pid);
	/* The process is stopped, and another of its threads has taken the first one's place. */
	void (*renewed)(void *context, pid_t pid);
	void (*gone)(void *context, pid_t pid);
	/*
	 * The process is stopped after an exec, or its loader is about to call mprotect(). Returns
	 * whether to be told of the loader's next such call.
	 */
	bool (*loading)(void *context, pid_t pid);
	/* A process needs ptrace for itself, so all are let go, and no hook runs any more. */
	void (*yielded)(void *context);
	void *context;
};

struct follower;

/* Follows until `pid` ends, whose status it leaves for its parent. Nothing is logged. */
int follower_start(pid_t pid, const struct follower_hooks *hooks, struct follower **out);
void follower_free(struct follower *follower);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Sees each descendant of a child of ours before it runs its first instruction, through ptrace. A
 * thread of its own is the tracer, so nobody waits while bpfprof prints. When that thread ends, in
 * whatever way, the kernel lets every tracee go on.
 */
#pragma once

#include "host/processes.h"
#include "method/follow/tracee.h"

/* Threads are traced too, since any of them can fork. */
#define FOLLOWER_OPTIONS                                                                       \
	(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACESYSGOOD)

enum follow_step {
	FOLLOW_RUN,
	FOLLOW_CALLS, /* the thread stops before its next system call */
	FOLLOW_DETACH, /* from that thread */
	FOLLOW_END, /* all are let go, and no hook runs any more */
};

/* They run on the follower's thread, one at a time. Those from `renewed` on may be NULL. */
struct follower_hooks {
	/* Appends the processes that there are already. It is asked again until none is new. */
	void (*list)(void *context, struct pids *pids);
	/* The process is stopped. It is reported again after each exec, and maybe at other times.
	 */
	void (*present)(void *context, pid_t pid);
	void (*gone)(void *context, pid_t tid);
	enum follow_step (*after_exec)(void *context, pid_t pid);
	enum follow_step (*before_call)(void *context, pid_t tid,
					const struct __ptrace_syscall_info *call);
	/* The process is stopped, and another of its threads has taken the first one's place. */
	void (*renewed)(void *context, pid_t pid);
	/* True keeps the signal from the thread, which then stops before its next system call. */
	bool (*takes_signal)(void *context, pid_t tid, int signal);
	/* For a thread that a hook has given PTRACE_O_TRACEEXIT. */
	void (*exiting)(void *context, pid_t tid);
	/* Unless a hook has ended it: the follower is about to end, and is still the tracer. */
	void (*ending)(void *context);
	void *context;
	__u64 *held_ns; /* grows by the time that the hooks keep descendants waiting; or NULL */
};

struct follower;

/* Follows until `pid` ends, whose status it leaves for its parent. Nothing is logged. */
int follower_start(pid_t pid, const struct follower_hooks *hooks, struct follower **out);
void follower_free(struct follower *follower);

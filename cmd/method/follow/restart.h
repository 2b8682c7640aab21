/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The kernel wakes a traced thread even for a signal that it ignores, and epoll_wait(),
 * sigtimedwait() and a few others then fail with EINTR. Their tracer can run them again.
 */
#pragma once

#include "base/vec.h"
#include "method/follow/tracee.h"

struct restarts {
	struct restart *items;
	size_t count;
	size_t room;
	struct restart_bpf *iterator; /* loaded when it is first needed, on arm64 */
	bool iterator_tried;
};

/* For a thread that has stopped for a signal, and at a system call while a restart is under way. */
void restart_on_signal(struct restarts *restarts, pid_t tid, int signal);
void restart_on_syscall(struct restarts *restarts, pid_t tid);
/* Whether the thread is to be resumed with PTRACE_SYSCALL. */
bool restart_is_under_way(const struct restarts *restarts, pid_t tid);
void restart_forget(struct restarts *restarts, pid_t tid);
void restarts_free(struct restarts *restarts);

/* Does the slow part beforehand. False if calls cannot be run again here. */
bool restarts_prepare(struct restarts *restarts);
/* For a thread that PTRACE_INTERRUPT has woken. A timeout starts anew. */
void restart_after_interrupt(struct restarts *restarts, pid_t tid);
/* Where a stopped thread goes on if no handler runs: the kernel may yet rewind its call. */
__u64 restart_pc(const struct user_regs_struct *regs);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* System calls that a stopped tracee makes for us. Nothing is logged. */
#pragma once

#include "method/follow/tracee.h"
#include "target/func/process_code.h"

struct remote {
	pid_t pid;
	pid_t tid;
	const struct process_code *code;
	long options; /* of ptrace, as they are */
	bool is_trapped; /* in PTRACE_EVENT_STOP. At any other stop, a signal is dropped */
	bool is_descendant; /* so it has inherited our own seccomp filters */

	/* From the first call until remote_end(). */
	bool is_entered;
	int err; /* it can make no more calls */
	__u64 syscall_at;
	struct user_regs_struct regs; /* with which it goes on */
	__u64 blocked_signals;
	__u64 rseq_at;
	__u64 rseq_section;
	void *vectors;
	size_t vectors_size;
};

/*
 * After PTRACE_INTERRUPT: waits for that stop, and passes signals on meanwhile. -ESRCH if the
 * thread has ended, and -EAGAIN if it sleeps where no signal wakes it.
 */
int remote_await_trap(pid_t tid);
/* Whether the thread has a seccomp filter that may kill it for one of our calls. */
bool remote_is_filtered(pid_t tid, bool is_descendant);

/* The first call does this by itself. -ECANCELED for a filter that we may not suspend. */
int remote_begin(struct remote *remote);
/* Returns the call's result. -EAGAIN if the thread is frozen. */
long remote_call_with(struct remote *remote, long number, const __u64 args[static 6]);
#define remote_call(remote, number, ...) remote_call_with(remote, number, (__u64[6]){ __VA_ARGS__ })
/* Fills in registers for a call. */
void remote_aim(const struct remote *remote, struct user_regs_struct *regs, long number,
		const __u64 args[static 6]);
/* Gives the process a copy of a descriptor, and returns its number there. */
long remote_send_fd(struct remote *remote, int fd);
/* Maps the start of one of our files there, and leaves no descriptor. Returns the address. */
long remote_map_fd(struct remote *remote, int fd, __u64 address, size_t size, int protection,
		   int flags);
/* False after PR_SET_TSC, which strict seccomp implies on x86-64. */
bool remote_may_read_clock(struct remote *remote);
/* Puts the thread back as it was. It stays stopped. */
void remote_end(struct remote *remote);

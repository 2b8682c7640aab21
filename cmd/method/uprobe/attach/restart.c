// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/restart.h"

#include <elf.h>
#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "base/clock.h"
#include "host/processes.h"

enum phase {
	PHASE_REWOUND, /* it is about to enter the call again */
	PHASE_IN_CALL,
	PHASE_INTERRUPTED, /* once more, and the signal's stop comes next */
};

struct restart {
	pid_t tid;
	enum phase phase;
	long call;
	__u64 first_ns; /* when it was first interrupted; nothing tells when it began */
	__u64 timeout; /* the argument, as the program gave it */
};

static struct restart *find(const struct restarts *restarts, pid_t tid)
{
	vec_for(restart, restarts) {
		if (restart->tid == tid)
			return restart;
	}
	return NULL;
}

bool restart_is_under_way(const struct restarts *restarts, pid_t tid)
{
	return find(restarts, tid);
}

void restart_forget(struct restarts *restarts, pid_t tid)
{
	struct restart *restart = find(restarts, tid);

	if (restart)
		vec_erase(restarts, restart);
}

#ifdef __x86_64__
/* Code may use so many bytes below the stack pointer. */
#define RED_ZONE 128
/* With this result the kernel enters the call again, unless a handler runs first. */
#define ERESTARTNOHAND 514

/* The calls that have a relative timeout: an int of milliseconds, or else a timespec. */
static const struct timed_call {
	long call;
	int arg;
	bool is_ms;
} timed_calls[] = {
	{ SYS_epoll_wait, 3, true },	   { SYS_epoll_pwait, 3, true },
	{ SYS_epoll_pwait2, 3, false },	   { SYS_semtimedop, 3, false },
	{ SYS_rt_sigtimedwait, 2, false }, { SYS_io_getevents, 4, false },
};

/* False for a 32-bit process too, whose registers are fewer. */
static bool transfer(int request, pid_t tid, struct user_regs_struct *regs)
{
	struct iovec vector = { regs, sizeof(*regs) };

	return !ptrace(request, tid, NT_PRSTATUS, &vector) && vector.iov_len == sizeof(*regs);
}

void restart_on_signal(struct restarts *restarts, pid_t tid, int signal)
{
	const struct restart *old = find(restarts, tid);
	struct restart new = { tid, PHASE_REWOUND,
			       .first_ns = old ? old->first_ns : clock_now_ns() };
	bool is_rewound = old && old->phase == PHASE_REWOUND;
	struct user_regs_struct regs;

	restart_forget(restarts, tid);
	if (!transfer(PTRACE_GETREGSET, tid, &regs))
		return;
	new.call = (long)regs.orig_rax;
	/* close() has released the descriptor, whatever it returns. */
	if (new.call < 0 || new.call == SYS_close ||
	    (long)regs.rax != (is_rewound ? -ERESTARTNOHAND : -EINTR))
		return;
	regs.rax = process_ignores_signal(tid, signal) ? -ERESTARTNOHAND : -EINTR;
	if (transfer(PTRACE_SETREGSET, tid, &regs) && (long)regs.rax != -EINTR)
		*vec_push(restarts) = new;
}

/* Returns the argument that gives what is left. A timespec goes where a signal frame would. */
static __u64 shorten(const struct restart *restart, const struct timed_call *timed, __u64 stack)
{
	__u64 spent_ns = clock_now_ns() - restart->first_ns;
	__u64 place = stack - RED_ZONE - sizeof(struct timespec);
	long seconds;
	long ns;

	if (timed->is_ms)
		return (int)restart->timeout < 0
			       ? restart->timeout
			       : (__u64)MAX((int)restart->timeout - (long)(spent_ns / NS_PER_MS),
					    0);
	errno = 0;
	seconds = ptrace(PTRACE_PEEKDATA, restart->tid, restart->timeout, 0);
	ns = ptrace(PTRACE_PEEKDATA, restart->tid, restart->timeout + sizeof(seconds), 0);
	if (errno)
		return restart->timeout;
	ns -= (long)(spent_ns % NS_PER_S);
	seconds -= (long)(spent_ns / NS_PER_S) + (ns < 0);
	ns = seconds < 0 ? 0 : ns < 0 ? ns + (long)NS_PER_S : ns;
	if (ptrace(PTRACE_POKEDATA, restart->tid, place, MAX(seconds, 0)) ||
	    ptrace(PTRACE_POKEDATA, restart->tid, place + sizeof(seconds), ns))
		return restart->timeout;
	return place;
}

void restart_on_syscall(struct restarts *restarts, pid_t tid)
{
	struct restart *restart = find(restarts, tid);
	struct user_regs_struct regs;
	bool enters;

	if (!restart || restart->phase == PHASE_INTERRUPTED ||
	    !transfer(PTRACE_GETREGSET, tid, &regs)) {
		restart_forget(restarts, tid);
		return;
	}
	enters = restart->phase == PHASE_REWOUND;
	for (size_t i = 0; i < ARRAY_SIZE(timed_calls); i++) {
		const struct timed_call *timed = &timed_calls[i];
		__u64 *const args[] = { &regs.rdi, &regs.rsi, &regs.rdx, &regs.r10, &regs.r8 };
		__u64 *arg = args[timed->arg];

		if (timed->call != restart->call)
			continue;
		if (enters)
			restart->timeout = *arg;
		*arg = enters ? shorten(restart, timed, regs.rsp) : restart->timeout;
		transfer(PTRACE_SETREGSET, tid, &regs);
	}
	restart->phase = enters ? PHASE_IN_CALL : PHASE_INTERRUPTED;
	if (!enters && regs.rax != (__u64)-EINTR)
		restart_forget(restarts, tid);
}
#else
/* On arm64 the result has replaced the first argument, of which ptrace shows no copy. */
void restart_on_signal(struct restarts *restarts, pid_t tid, int signal)
{
	(void)restarts, (void)tid, (void)signal;
}

void restart_on_syscall(struct restarts *restarts, pid_t tid)
{
	restart_forget(restarts, tid);
}
#endif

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
#include "base/file.h"
#include "host/processes.h"

/* x86-64 code may use so many bytes below the stack pointer. */
#define RED_ZONE 128

enum phase {
	PHASE_REWOUND, /* it is about to enter the call again */
	PHASE_IN_CALL,
	PHASE_INTERRUPTED, /* once more, and the signal's stop comes next */
	PHASE_HANDLED, /* a handler has run, and its EINTR stands */
};

struct restart {
	pid_t tid;
	enum phase phase;
	long call;
	__u64 first_ns; /* when it was first interrupted; nothing tells when it began */
	__u64 timeout; /* the argument, as the program gave it */
};

/* The calls that have a relative timeout: an int of milliseconds, or else a timespec. */
static const struct timed_call {
	long call;
	int arg;
	bool is_ms;
} timed_calls[] = {
#ifdef SYS_epoll_wait
	{ SYS_epoll_wait, 3, true },
#endif
	{ SYS_epoll_pwait, 3, true },	{ SYS_epoll_pwait2, 3, false },
	{ SYS_semtimedop, 3, false },	{ SYS_rt_sigtimedwait, 2, false },
	{ SYS_io_getevents, 4, false },
};

/* False for a 32-bit process too, whose registers are fewer. */
static bool transfer(int request, pid_t tid, long set, void *data, size_t size)
{
	struct iovec vector = { data, size };

	return !ptrace(request, tid, set, &vector) && vector.iov_len == size;
}

#ifdef __x86_64__
#define RESULT(regs) ((regs)->rax)
#define CALL(regs) ((long)(regs)->orig_rax)
#define STACK(regs) ((regs)->rsp)
#define ARG(regs, n) (*((n) == 2 ? &(regs)->rdx : (n) == 3 ? &(regs)->r10 : &(regs)->r8))
#define ERESTARTNOHAND 514
/* rt_sigreturn() sets orig_rax to -1, so its result is never taken for a call's. */
#define TELLS_SIGRETURN true

/* The kernel then enters the call again, unless a handler runs first. */
static bool rewind_call(pid_t tid, struct user_regs_struct *regs)
{
	(void)tid;
	regs->rax = -ERESTARTNOHAND;
	return CALL(regs) >= 0;
}

static void undo_rewind(struct user_regs_struct *regs)
{
	if (regs->rax == (__u64)-ERESTARTNOHAND)
		regs->rax = -EINTR;
}
#else
#define RESULT(r) ((r)->regs[0])
#define CALL(r) ((long)(r)->regs[8])
#define STACK(r) ((r)->sp)
#define ARG(r, n) ((r)->regs[n])
#define SVC 0xd4000001
#define TELLS_SIGRETURN false

/* The result has replaced the first argument. /proc has it, for a thread that is in a call. */
static bool rewind_call(pid_t tid, struct user_regs_struct *regs)
{
	int call = (int)CALL(regs);
	char line[256] = "";
	const char *first;

	if ((__u32)ptrace(PTRACE_PEEKTEXT, tid, regs->pc - sizeof(__u32), 0) != SVC ||
	    !transfer(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &call, sizeof(call)))
		return false;
	file_read_line(line, sizeof(line), "/proc/%d/syscall", tid);
	call = -1;
	transfer(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &call, sizeof(call));
	first = strchr(line, ' ');
	regs->regs[0] = strtoull(first ?: "", NULL, 16);
	regs->pc -= sizeof(__u32);
	return first;
}

static void undo_rewind(struct user_regs_struct *regs)
{
	regs->regs[0] = -EINTR;
	regs->pc += sizeof(__u32);
}
#endif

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
	const struct restart *restart = find(restarts, tid);

	return restart && restart->phase != PHASE_HANDLED;
}

void restart_forget(struct restarts *restarts, pid_t tid)
{
	struct restart *restart = find(restarts, tid);

	if (restart)
		vec_erase(restarts, restart);
}

void restart_on_signal(struct restarts *restarts, pid_t tid, int signal)
{
	const struct restart *found = find(restarts, tid);
	struct restart old = found ? *found : (struct restart){};
	struct restart new = { tid, PHASE_REWOUND, .first_ns = clock_now_ns() };
	struct user_regs_struct regs;

	restart_forget(restarts, tid);
	if (!transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &regs, sizeof(regs)))
		return;
	if (found && old.phase == PHASE_REWOUND) {
		undo_rewind(&regs);
		transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, &regs, sizeof(regs));
	}
	new.call = CALL(&regs);
	/* close() has released the descriptor, whatever it returns. */
	if (RESULT(&regs) != (__u64)-EINTR || new.call == SYS_close)
		return;
	if (!process_ignores_signal(tid, signal)) {
		if (!TELLS_SIGRETURN)
			*vec_push(restarts) = (struct restart){ tid, .phase = PHASE_HANDLED };
		return;
	}
	if (found)
		new.first_ns = old.first_ns;
	if (old.phase != PHASE_HANDLED && rewind_call(tid, &regs) &&
	    transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, &regs, sizeof(regs)))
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

	if (!restart || restart->phase > PHASE_IN_CALL ||
	    !transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &regs, sizeof(regs))) {
		restart_forget(restarts, tid);
		return;
	}
	enters = restart->phase == PHASE_REWOUND;
	for (size_t i = 0; i < ARRAY_SIZE(timed_calls); i++) {
		const struct timed_call *timed = &timed_calls[i];

		if (timed->call != restart->call)
			continue;
		if (enters)
			restart->timeout = ARG(&regs, timed->arg);
		ARG(&regs, timed->arg) =
			enters ? shorten(restart, timed, STACK(&regs)) : restart->timeout;
		transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, &regs, sizeof(regs));
	}
	restart->phase = enters ? PHASE_IN_CALL : PHASE_INTERRUPTED;
	if (!enters && RESULT(&regs) != (__u64)-EINTR)
		restart_forget(restarts, tid);
}

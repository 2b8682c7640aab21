// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/follow/restart.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "base/mem.h"
#include "host/processes.h"
#include "restart.skel.h"

/* Code may use so many bytes below the stack pointer. */
#define RED_ZONE 128

enum phase {
	PHASE_NONE,
	PHASE_REWOUND, /* it is about to enter the call again */
	PHASE_IN_CALL,
	PHASE_INTERRUPTED, /* once more, and the signal's stop comes next */
	PHASE_FAILED, /* the call in `handled` keeps its EINTR, and the thread has made none since
		       */
};

struct restart {
	pid_t tid;
	enum phase phase;
	long call;
	__u64 first_ns; /* when it was first interrupted; nothing tells when it began */
	__u64 timeout; /* the argument, as the program gave it */
	/* The last call that a handler interrupted, if the return to it looks like a new failure.
	 */
	struct {
		long call;
		__u64 stack;
	} handled;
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

	return restart && restart->phase != PHASE_NONE;
}

void restart_forget(struct restarts *restarts, pid_t tid)
{
	struct restart *restart = find(restarts, tid);

	if (restart)
		vec_erase(restarts, restart);
}

void restarts_free(struct restarts *restarts)
{
	restart_bpf__destroy(restarts->iterator);
	vec_free(restarts);
}

#ifdef __x86_64__
/* With this result the kernel enters the call again, unless a handler runs first. */
#define ERESTARTNOHAND 514
#define ERESTARTSYS 512
#define ERESTART_RESTARTBLOCK 516

__u64 restart_pc(const struct user_regs_struct *regs)
{
	long err = -(long)regs->rax;
	bool restarts = CALL(regs) >= 0 && err >= ERESTARTSYS && err <= ERESTART_RESTARTBLOCK;

	return regs->rip - (restarts ? SYSCALL_SIZE : 0);
}

static bool is_interrupted(pid_t tid, const struct user_regs_struct *regs, bool is_rewound)
{
	(void)tid;
	return CALL(regs) >= 0 && (long)regs->rax == (is_rewound ? -ERESTARTNOHAND : -EINTR);
}

/* sigreturn() sets the call's number to -1. */
static bool may_seem_interrupted_after_handler(pid_t tid, const struct user_regs_struct *regs)
{
	(void)tid, (void)regs;
	return false;
}

bool restarts_prepare(struct restarts *restarts)
{
	(void)restarts;
	return true;
}

static bool rewind_call(struct restarts *restarts, pid_t tid, struct user_regs_struct *regs)
{
	(void)restarts, (void)tid;
	regs->rax = -ERESTARTNOHAND;
	return true;
}

static void undo_rewind(struct user_regs_struct *regs)
{
	regs->rax = -EINTR;
}
#else
/* The kernel rewinds a call before it stops the thread. */
__u64 restart_pc(const struct user_regs_struct *regs)
{
	return regs->pc;
}

static bool is_svc(pid_t tid, __u64 address)
{
	long word = ptrace(PTRACE_PEEKTEXT, tid, address, 0);

	return !memcmp(&word, SYSCALL_INSN, SYSCALL_SIZE);
}

/* The kernel forgets that the thread is in a call before it stops it for a signal. */
static bool is_interrupted(pid_t tid, const struct user_regs_struct *regs, bool is_rewound)
{
	return is_rewound ? is_svc(tid, regs->pc)
			  : (long)RESULT(regs) == -EINTR && is_svc(tid, regs->pc - SYSCALL_SIZE);
}

/* A call that the kernel has rewound can still fail with EINTR once a handler is found. */
static bool may_seem_interrupted_after_handler(pid_t tid, const struct user_regs_struct *regs)
{
	return is_interrupted(tid, regs, false) || is_interrupted(tid, regs, true);
}

/* The result has replaced the first argument, and only BPF can read the kernel's copy of it. */
static bool read_first_argument(struct restarts *restarts, pid_t tid, __u64 *argument)
{
	union bpf_iter_link_info thread = { .task.tid = tid };
	LIBBPF_OPTS(bpf_link_create_opts, opts, .iter_info = &thread,
		    .iter_info_len = sizeof(thread));
	AUTO_CLOSE int link_fd = -1;
	AUTO_CLOSE int fd = -1;
	__u64 arguments[2];

	if (!restarts->iterator_tried)
		restarts->iterator = restart_bpf__open_and_load();
	restarts->iterator_tried = true;
	if (restarts->iterator)
		link_fd = bpf_link_create(bpf_program__fd(restarts->iterator->progs.bpfprof__x0), 0,
					  BPF_TRACE_ITER, &opts);
	if (link_fd >= 0)
		fd = bpf_iter_create(link_fd);
	/* Before Linux 6.1 the iterator visits every thread. */
	if (fd < 0 || read(fd, arguments, sizeof(arguments)) != sizeof(*arguments))
		return false;
	*argument = arguments[0];
	return true;
}

bool restarts_prepare(struct restarts *restarts)
{
	__u64 argument;

	return read_first_argument(restarts, gettid(), &argument);
}

static bool rewind_call(struct restarts *restarts, pid_t tid, struct user_regs_struct *regs)
{
	if (!read_first_argument(restarts, tid, ARG(regs, 0)))
		return false;
	regs->pc -= SYSCALL_SIZE;
	return true;
}

static void undo_rewind(struct user_regs_struct *regs)
{
	regs->pc += SYSCALL_SIZE;
	RESULT(regs) = -EINTR;
}
#endif

/* close() has released the descriptor, whatever it returns. */
static bool read_call(pid_t tid, struct user_regs_struct *regs)
{
	return tracee_regs(PTRACE_GETREGSET, tid, regs) && CALL(regs) != SYS_close;
}

void restart_after_interrupt(struct restarts *restarts, pid_t tid)
{
	struct user_regs_struct regs;

	if (read_call(tid, &regs) && is_interrupted(tid, &regs, false) &&
	    rewind_call(restarts, tid, &regs))
		tracee_regs(PTRACE_SETREGSET, tid, &regs);
}

void restart_on_signal(struct restarts *restarts, pid_t tid, int signal)
{
	struct restart *restart = find(restarts, tid);
	struct user_regs_struct regs;
	bool is_rewound;
	bool has_failed;
	bool is_ambiguous;

	if (!restart) {
		restart = vec_push(restarts);
		*restart = (struct restart){ .tid = tid };
	}
	if (restart->phase == PHASE_NONE)
		restart->first_ns = clock_now_ns();
	is_rewound = restart->phase == PHASE_REWOUND;
	restart->phase = PHASE_NONE;
	if (!read_call(tid, &regs))
		return;
	restart->call = CALL(&regs);
	has_failed = is_interrupted(tid, &regs, is_rewound);
	is_ambiguous = may_seem_interrupted_after_handler(tid, &regs);
	if ((has_failed || is_ambiguous) && !process_ignores_signal(tid, signal)) {
		if (is_ambiguous) {
			restart->handled.call = restart->call;
			restart->handled.stack = STACK(&regs);
		}
		if (has_failed && is_rewound) {
			undo_rewind(&regs);
			tracee_regs(PTRACE_SETREGSET, tid, &regs);
		}
		return;
	}
	if (!has_failed)
		return;
	if (restart->handled.call == restart->call && restart->handled.stack == STACK(&regs))
		restart->phase = PHASE_FAILED;
	else if (is_rewound ||
		 (rewind_call(restarts, tid, &regs) && tracee_regs(PTRACE_SETREGSET, tid, &regs)))
		restart->phase = PHASE_REWOUND;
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
	bool enters = restart->phase == PHASE_REWOUND;
	struct user_regs_struct regs;

	if (restart->phase == PHASE_FAILED)
		restart->handled.stack = 0;
	if ((!enters && restart->phase != PHASE_IN_CALL) ||
	    !tracee_regs(PTRACE_GETREGSET, tid, &regs)) {
		restart->phase = PHASE_NONE;
		return;
	}
	for (size_t i = 0; i < ARRAY_SIZE(timed_calls); i++) {
		const struct timed_call *timed = &timed_calls[i];
		__u64 *arg = ARG(&regs, timed->arg);

		if (timed->call != restart->call)
			continue;
		if (enters)
			restart->timeout = *arg;
		*arg = enters ? shorten(restart, timed, STACK(&regs)) : restart->timeout;
		tracee_regs(PTRACE_SETREGSET, tid, &regs);
	}
	if (enters)
		restart->phase = PHASE_IN_CALL;
	else
		restart->phase = (long)RESULT(&regs) == -EINTR ? PHASE_INTERRUPTED : PHASE_NONE;
}

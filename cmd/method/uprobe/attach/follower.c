// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/follower.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/thread.h"
#include "method/uprobe/attach/file_users.h"
#include "method/uprobe/attach/ptrace_users.h"
#include "method/uprobe/attach/restart.h"

/* Threads are traced too, since any of them can fork. */
#define OPTIONS                                                                                \
	(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC | \
	 PTRACE_O_TRACESYSGOOD)
#define SYSCALL_STOP (SIGTRAP | 0x80)
#define TRACEES (__WALL | __WNOTHREAD)
/* Ignored by default, so a handler that does nothing changes little. */
#define NUDGE SIGURG
#define NUDGE_PERIOD_US 200

struct follower {
	pid_t root;
	struct follower_hooks hooks;
	struct restarts restarts;
	pthread_t thread;
	sem_t seized;
	int err;
	_Atomic bool ending;
};

static bool is_process(pid_t tid)
{
	return !tgkill(tid, tid, 0) || errno != ESRCH;
}

/* A thread that calls exec takes over the pid, and what was tied to the first thread is void. */
static void on_exec(const struct follower_hooks *hooks, pid_t pid)
{
	unsigned long former_tid;
	siginfo_t info;

	/* The kernel then takes no request for the pid until this stop has been collected. */
	waitid(P_PID, pid, &info, WSTOPPED | WNOHANG | TRACEES);
	if (ptrace(PTRACE_GETEVENTMSG, pid, 0, &former_tid) || (pid_t)former_tid == pid)
		hooks->present(hooks->context, pid);
	else
		hooks->renewed(hooks->context, pid);
}

/* Whether the thread, which is at a system call, is still in the loader and to be watched. */
static bool watch_loader(const struct follower_hooks *hooks, pid_t tid)
{
	struct __ptrace_syscall_info call = {};

	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
	if (call.op != PTRACE_SYSCALL_INFO_ENTRY)
		return true;
	return thread_is_in_loader(tid) &&
	       (call.entry.nr != SYS_mprotect || hooks->loading(hooks->context, tid));
}

static void on_stop(struct follower *follower, pid_t tid, int status)
{
	const struct follower_hooks *hooks = &follower->hooks;
	int event = status >> 8;
	long signal = event || status == SYSCALL_STOP ? 0 : status;
	bool is_watched = false;

	if (event == PTRACE_EVENT_STOP && is_process(tid))
		hooks->present(hooks->context, tid);
	if (event == PTRACE_EVENT_EXEC) {
		restart_forget(&follower->restarts, tid);
		on_exec(hooks, tid);
		is_watched = hooks->loading(hooks->context, tid);
		if (process_uses_ptrace(tid)) {
			hooks->yielded(hooks->context);
			follower->ending = true;
			return;
		}
	}
	if (signal)
		restart_on_signal(&follower->restarts, tid, (int)signal);
	else if (status == SYSCALL_STOP && restart_is_under_way(&follower->restarts, tid))
		restart_on_syscall(&follower->restarts, tid);
	else if (status == SYSCALL_STOP)
		is_watched = watch_loader(hooks, tid);
	/* Job control has stopped it, and it stays so until SIGCONT. */
	if (event == PTRACE_EVENT_STOP && (status & 0xff) != SIGTRAP)
		ptrace(PTRACE_LISTEN, tid, 0, 0);
	else if (is_watched || restart_is_under_way(&follower->restarts, tid))
		ptrace(PTRACE_SYSCALL, tid, 0, signal);
	else
		ptrace(PTRACE_CONT, tid, 0, signal);
}

/*
 * Only looks: a stop that has been collected forgets its signal if the tracer then dies, and the
 * root's status is not ours.
 */
static bool await_event(const struct follower *follower, siginfo_t *info)
{
	while (!follower->ending) {
		if (!waitid(P_ALL, 0, info, WEXITED | WSTOPPED | WNOWAIT | TRACEES))
			return true;
		if (errno != EINTR)
			break;
	}
	return false;
}

/* 1 if it is newly ours. One that has ended, or came with its traced parent, is no failure. */
static int seize(pid_t tid)
{
	struct process thread;
	int err = ptrace(PTRACE_SEIZE, tid, 0, OPTIONS) ? -errno : 1;

	if (err < 0 && (process_tracer(tid) == gettid() || !process_read(tid, &thread) ||
			strchr("ZX", thread.state)))
		return 0;
	return err;
}

/* COMMAND is a fork of bpfprof until it is released. */
static bool is_before_exec(pid_t pid)
{
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", pid);

	return file_stamp(program) == file_stamp("/proc/self/exe");
}

/* A thread that is not yet seized can start others, so this goes on until a round finds none. */
static int seize_all(const struct follower_hooks *hooks)
{
	int err = 0;

	for (bool found = true; found && !err;) {
		struct pids processes = {};
		struct pids threads = {};

		found = false;
		hooks->list(hooks->context, &processes);
		vec_for(pid, &processes) {
			process_list_threads(*pid, &threads);
			if (!is_before_exec(*pid) && process_uses_ptrace(*pid))
				err = -EBUSY;
		}
		vec_for(tid, &threads) {
			int result = err ?: seize(*tid);

			found |= result > 0;
			err = result < 0 ? result : 0;
		}
		vec_free(&processes);
		vec_free(&threads);
	}
	return err;
}

static void *follow(void *context)
{
	struct follower *follower = context;
	siginfo_t info;
	sigset_t nudge;

	sigemptyset(&nudge);
	sigaddset(&nudge, NUDGE);
	pthread_sigmask(SIG_UNBLOCK, &nudge, NULL);
	follower->err = seize_all(&follower->hooks);
	sem_post(&follower->seized);
	while (!follower->err && await_event(follower, &info)) {
		pid_t tid = info.si_pid;

		if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED) {
			on_stop(follower, tid, info.si_status);
			continue;
		}
		if (tid == follower->root)
			break;
		restart_forget(&follower->restarts, tid);
		follower->hooks.gone(follower->hooks.context, tid);
		/* This hands it to its parent. */
		waitid(P_PID, tid, &info, WEXITED | WNOHANG | TRACEES);
	}
	restarts_free(&follower->restarts);
	return NULL;
}

int follower_start(pid_t pid, const struct follower_hooks *hooks, struct follower **out)
{
	AUTO_FREE struct follower *follower = xcalloc(1, sizeof(*follower));
	int err;

	follower->root = pid;
	follower->hooks = *hooks;
	sem_init(&follower->seized, 0, 0);
	err = thread_start(&follower->thread, follow, follower);
	if (err)
		return err;
	while (sem_wait(&follower->seized) && errno == EINTR)
		;
	if (follower->err) {
		pthread_join(follower->thread, NULL);
		return follower->err;
	}
	*out = take_ptr(follower);
	return 0;
}

static void on_nudge(int signal)
{
	(void)signal;
}

/* Only a signal ends a wait. It is sent again in case it came just before the wait began. */
void follower_free(struct follower *follower)
{
	struct sigaction interrupt = { .sa_handler = on_nudge };

	follower->ending = true;
	sigaction(NUDGE, &interrupt, NULL);
	while (pthread_tryjoin_np(follower->thread, NULL) == EBUSY) {
		pthread_kill(follower->thread, NUDGE);
		usleep(NUDGE_PERIOD_US);
	}
	sem_destroy(&follower->seized);
	free(follower);
}

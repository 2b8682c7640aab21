// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/follower.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "base/thread.h"

/* Threads are traced too, since any of them can fork. */
#define OPTIONS \
	(PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC)
#define TRACEES (__WALL | __WNOTHREAD)
/* Ignored by default, so a handler that does nothing changes little. */
#define NUDGE SIGURG
#define NUDGE_PERIOD_US 200

struct follower {
	pid_t root;
	struct follower_hooks hooks;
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

static void on_stop(const struct follower_hooks *hooks, pid_t tid, int status)
{
	long signal = status & 0xff;
	int event = status >> 8;

	if (event == PTRACE_EVENT_STOP && is_process(tid))
		hooks->present(hooks->context, tid);
	if (event == PTRACE_EVENT_EXEC)
		on_exec(hooks, tid);
	/* Job control has stopped it, and it stays so until SIGCONT. */
	if (event == PTRACE_EVENT_STOP && signal != SIGTRAP)
		ptrace(PTRACE_LISTEN, tid, 0, 0);
	else
		ptrace(PTRACE_CONT, tid, 0, event ? 0 : signal);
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

/* A thread that is not yet seized can start others, so this goes on until a round finds none. */
static int seize_all(const struct follower_hooks *hooks)
{
	int err = 0;

	for (bool found = true; found && !err;) {
		struct pids processes = {};
		struct pids threads = {};

		found = false;
		hooks->list(hooks->context, &processes);
		vec_for(pid, &processes)
			process_list_threads(*pid, &threads);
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
			on_stop(&follower->hooks, tid, info.si_status);
			continue;
		}
		if (tid == follower->root)
			break;
		follower->hooks.gone(follower->hooks.context, tid);
		/* This hands it to its parent. */
		waitid(P_PID, tid, &info, WEXITED | WNOHANG | TRACEES);
	}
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

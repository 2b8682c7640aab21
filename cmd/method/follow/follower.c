// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/follow/follower.h"

#include <errno.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "method/follow/ptrace_users.h"
#include "method/follow/restart.h"

/* Ignored by default, so a handler that does nothing changes little. */
#define NUDGE SIGURG
#define NUDGE_PERIOD_US 200

struct follower {
	pid_t root;
	struct follower_hooks hooks;
	struct restarts restarts;
	struct pids watched; /* threads that stop at system calls */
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
	if (ptrace(PTRACE_GETEVENTMSG, pid, 0, &former_tid) || (pid_t)former_tid == pid ||
	    !hooks->renewed)
		hooks->present(hooks->context, pid);
	else
		hooks->renewed(hooks->context, pid);
}

static void set_watched(struct follower *follower, pid_t tid, bool is_watched)
{
	vec_for(other, &follower->watched) {
		if (*other == tid)
			*other = follower->watched.items[--follower->watched.count];
	}
	if (is_watched)
		*vec_push(&follower->watched) = tid;
}

static enum follow_step on_syscall(struct follower *follower, pid_t tid, enum follow_step step)
{
	struct __ptrace_syscall_info call = {};

	if (restart_is_under_way(&follower->restarts, tid)) {
		restart_on_syscall(&follower->restarts, tid);
		return step;
	}
	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
	if (call.op != PTRACE_SYSCALL_INFO_ENTRY || step != FOLLOW_CALLS)
		return step;
	return follower->hooks.before_call(follower->hooks.context, tid, &call);
}

/* Returns whether to go on. */
static bool on_stop(struct follower *follower, pid_t tid, int status)
{
	const struct follower_hooks *hooks = &follower->hooks;
	enum follow_step step = pids_have(&follower->watched, tid) ? FOLLOW_CALLS : FOLLOW_RUN;
	int event = status >> 8;
	long signal = event || status == SYSCALL_STOP ? 0 : status;

	if (event == PTRACE_EVENT_STOP && is_process(tid)) {
		hooks->present(hooks->context, tid);
	} else if (event == PTRACE_EVENT_EXEC) {
		restart_forget(&follower->restarts, tid);
		on_exec(hooks, tid);
		step = hooks->after_exec(hooks->context, tid);
	} else if (event == PTRACE_EVENT_EXIT) {
		hooks->exiting(hooks->context, tid);
	} else if (status == SYSCALL_STOP) {
		step = on_syscall(follower, tid, step);
	} else if (signal && hooks->takes_signal &&
		   hooks->takes_signal(hooks->context, tid, (int)signal)) {
		signal = 0;
		step = FOLLOW_CALLS;
	} else if (signal) {
		restart_on_signal(&follower->restarts, tid, (int)signal);
	}
	set_watched(follower, tid, step == FOLLOW_CALLS);
	if (step == FOLLOW_DETACH || step == FOLLOW_END)
		ptrace(PTRACE_DETACH, tid, 0, 0);
	/* Job control has stopped it, and it stays so until SIGCONT. */
	else if (event == PTRACE_EVENT_STOP && (status & 0xff) != SIGTRAP)
		ptrace(PTRACE_LISTEN, tid, 0, 0);
	else if (step == FOLLOW_CALLS || restart_is_under_way(&follower->restarts, tid))
		ptrace(PTRACE_SYSCALL, tid, 0, signal);
	else
		ptrace(PTRACE_CONT, tid, 0, signal);
	return step != FOLLOW_END;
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
			int result = err ?: tracee_seize(*tid, FOLLOWER_OPTIONS);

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
	bool goes_on;

	sigemptyset(&nudge);
	sigaddset(&nudge, NUDGE);
	pthread_sigmask(SIG_UNBLOCK, &nudge, NULL);
	follower->err = seize_all(&follower->hooks);
	goes_on = !follower->err;
	sem_post(&follower->seized);
	while (goes_on && await_event(follower, &info)) {
		pid_t tid = info.si_pid;

		if (info.si_code == CLD_TRAPPED || info.si_code == CLD_STOPPED) {
			__u64 start_ns = clock_now_ns();

			goes_on = on_stop(follower, tid, info.si_status);
			if (follower->hooks.held_ns && tid != follower->root)
				*follower->hooks.held_ns += clock_now_ns() - start_ns;
			continue;
		}
		if (tid == follower->root)
			break;
		restart_forget(&follower->restarts, tid);
		set_watched(follower, tid, false);
		follower->hooks.gone(follower->hooks.context, tid);
		/* This hands it to its parent. */
		waitid(P_PID, tid, &info, WEXITED | WNOHANG | TRACEES);
	}
	if (goes_on && follower->hooks.ending)
		follower->hooks.ending(follower->hooks.context);
	restarts_free(&follower->restarts);
	vec_free(&follower->watched);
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

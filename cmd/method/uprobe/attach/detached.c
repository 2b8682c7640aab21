// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/detached.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STACK_BYTES (32 * 1024)

struct job {
	int (*call)(void *context);
	void *context;
	int result;
};

static int run(void *context)
{
	struct job *job = context;

	/* Neither a signal for the process group nor `pkill bpfprof` finds it then. */
	setpgid(0, 0);
	prctl(PR_SET_NAME, DETACHED_NAME);
	job->result = job->call(job->context);
	return 0;
}

int detached_call(int (*call)(void *context), void *context)
{
	char stack[STACK_BYTES] __attribute__((aligned(16)));
	struct job job = { call, context, -EINTR };
	sigset_t blocked;
	sigset_t before;
	pid_t pid;

	sigfillset(&blocked);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	pid = clone(run, stack + sizeof(stack),
		    CLONE_VM | CLONE_FILES | CLONE_VFORK | CLONE_UNTRACED, &job);
	if (pid > 0)
		waitpid(pid, NULL, __WCLONE);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	/* At the limit of processes, the probes still have to come off. */
	return pid > 0 ? job.result : call(context);
}

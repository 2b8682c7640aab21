// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/job_control.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "host/processes.h"

/* The signal may be for bpfprof alone, or COMMAND may ignore it. */
#define PATIENCE_NS NS_PER_S
#define LOOK_PERIOD_US 2000

static sigset_t change_mask(int how)
{
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGTSTP);
	sigaddset(&set, SIGTTIN);
	sigaddset(&set, SIGTTOU);
	pthread_sigmask(how, &set, NULL);
	return set;
}

int job_control_defer(void)
{
	sigset_t set = change_mask(SIG_BLOCK);
	int fd = signalfd(-1, &set, SFD_CLOEXEC);

	return fd < 0 ? -errno : fd;
}

bool job_control_tracee_is_waiting(void)
{
	siginfo_t info = {};

	return !waitid(P_ALL, 0, &info, WSTOPPED | WNOHANG | WNOWAIT | __WALL) && info.si_pid &&
	       info.si_code == CLD_TRAPPED;
}

/* Descendants in another process group did not get the signal. */
static bool has_stopped(pid_t command)
{
	AUTO(processes_clear) struct processes all = {};
	pid_t group = getpgrp();

	processes_list(&all);
	processes_mark(&all, command);
	processes_mark_descendants(&all);
	vec_for(process, &all) {
		if (process->marked && !strchr("TtZX", process->state) &&
		    getpgid(process->pid) == group)
			return false;
	}
	return true;
}

/* The signal is left pending meanwhile, so that a SIGCONT cancels it, as it would any other. */
void job_control_stop_after(pid_t command, bool (*has_waiting_tracee)(void *context), void *context)
{
	__u64 deadline_ns = clock_now_ns() + PATIENCE_NS;

	/* A tracee that was let go during one look is running in the next. */
	for (int in_a_row = 0; in_a_row < 2 && clock_now_ns() < deadline_ns; usleep(LOOK_PERIOD_US))
		in_a_row = has_stopped(command) && !has_waiting_tracee(context) ? in_a_row + 1 : 0;
	change_mask(SIG_UNBLOCK);
	change_mask(SIG_BLOCK);
}

void job_control_restore(void)
{
	change_mask(SIG_UNBLOCK);
}

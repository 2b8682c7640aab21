// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/mem.h"

/* These end a process by default, as the real-time signals do. abort() unblocks its own. */
static const int stop_signals[] = { SIGINT,  SIGTERM, SIGHUP,  SIGQUIT,	  SIGABRT,
				    SIGUSR1, SIGUSR2, SIGALRM, SIGVTALRM, SIGPROF,
				    SIGXCPU, SIGIO,   SIGPWR,  SIGSTKFLT };
/* The kernel raises these for a fault, and then skips any handler if they are blocked. */
static const int fault_signals[] = { SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS };

static bool is_stop_signal(int number)
{
	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
		if (stop_signals[i] == number)
			return true;
	}
	return number >= SIGRTMIN && number <= SIGRTMAX;
}

static bool has_action(int number, sighandler_t handler)
{
	struct sigaction action;

	return !sigaction(number, NULL, &action) && action.sa_handler == handler;
}

/*
 * A blocked signal is queued even while it is ignored. That is wanted for SIGINT and SIGQUIT, which
 * a script ignores in its background jobs and then sends them, but not under nohup.
 */
static sigset_t watched(void)
{
	sigset_t set;

	sigemptyset(&set);
	for (int number = 1; number < NSIG; number++) {
		if (is_stop_signal(number) && !has_action(number, SIG_IGN))
			sigaddset(&set, number);
	}
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGQUIT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGCHLD);
	return set;
}

static void on_fault_signal(int number, siginfo_t *info, void *context)
{
	(void)context;
	if (info->si_code <= SI_USER && info->si_pid != getpid()) {
		kill(getpid(), SIGTERM);
		return;
	}
	signal(number, SIG_DFL);
	raise(number);
}

static void change_mask(int how)
{
	sigset_t set = watched();

	/* With these blocked, a write fails with an error that can be reported. */
	sigaddset(&set, SIGPIPE);
	sigaddset(&set, SIGXFSZ);
	sigprocmask(how, &set, NULL);
}

void signals_block(void)
{
	struct sigaction on_fault = { .sa_sigaction = on_fault_signal,
				      .sa_flags = SA_SIGINFO | SA_RESTART };

	for (size_t i = 0; i < ARRAY_SIZE(fault_signals); i++) {
		if (has_action(fault_signals[i], SIG_DFL))
			sigaction(fault_signals[i], &on_fault, NULL);
	}
	/* An inherited SIG_IGN would discard the status of COMMAND. */
	signal(SIGCHLD, SIG_DFL);
	change_mask(SIG_BLOCK);
}

void signals_unblock(void)
{
	change_mask(SIG_UNBLOCK);
}

int signals_open(void)
{
	sigset_t set = watched();
	int fd = signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC);

	if (fd < 0)
		return log_err(-errno, "cannot watch for signals: %m; raise the limit (ulimit -n)");
	return fd;
}

bool signals_drain(int fd)
{
	struct signalfd_siginfo info;
	bool stop = false;

	while (read(fd, &info, sizeof(info)) == sizeof(info))
		stop |= info.ssi_signo != SIGCHLD;
	return stop;
}

bool signals_stop_pending(void)
{
	sigset_t pending;

	sigpending(&pending);
	for (int number = 1; number < NSIG; number++) {
		if (sigismember(&pending, number) > 0 && is_stop_signal(number))
			return true;
	}
	return false;
}

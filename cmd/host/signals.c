// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/signals.h"

#include <errno.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/mem.h"

static const int stop_signals[] = { SIGINT, SIGTERM, SIGHUP };

static sigset_t watched(void)
{
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGCHLD);
	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++)
		sigaddset(&set, stop_signals[i]);
	/*
	 * A blocked signal is queued even while it is ignored. That is wanted for SIGINT, which a
	 * script ignores in its background jobs and then sends them, but not under nohup.
	 */
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler == SIG_IGN)
		sigdelset(&set, SIGHUP);
	return set;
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
	for (size_t i = 0; i < ARRAY_SIZE(stop_signals); i++) {
		if (sigismember(&pending, stop_signals[i]))
			return true;
	}
	return false;
}

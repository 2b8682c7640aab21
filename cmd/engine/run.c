// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "engine/run.h"

#include <errno.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/syscall.h>

#include "base/clock.h"
#include "host/signals.h"

#define SERVICE_PERIOD_NS (250 * NS_PER_MS)
#define NEVER (~0ULL)

enum {
	WATCH_SIGNALS,
	WATCH_CHILD,
	WATCH_PID,
	WATCH_PROBES,
};

static void show_status(const struct run *run, __u64 elapsed_ns)
{
	double elapsed = (double)elapsed_ns / NS_PER_S;

	/* COMMAND shares the terminal, and its output would land in the middle of the line. */
	if (run->quiet || run->child)
		return;
	if (run->args->duration_ns)
		log_status("measuring: %.0f s of %g s; Ctrl-C ends the run early", elapsed,
			   (double)run->args->duration_ns / NS_PER_S);
	else
		log_status("measuring: %.0f s; Ctrl-C ends the run and prints the result", elapsed);
}

static bool must_end(const struct run *run, const struct pollfd *watches)
{
	if (watches[WATCH_SIGNALS].revents && signals_drain(watches[WATCH_SIGNALS].fd)) {
		/* Ctrl-C reaches COMMAND too, and dying of it is no failure. */
		if (run->child)
			run->child->terminated = true;
		return true;
	}
	if (run->child)
		return child_poll(run->child) || watches[WATCH_PID].revents;
	return watches[WATCH_PID].revents || probes_finished(run->probes);
}

static int loop(const struct run *run, struct pollfd *watches)
{
	__u64 end_ns = run->args->duration_ns ?: NEVER;
	__u64 interval_end_ns = run->args->interval_ns ?: NEVER;
	__u64 status_due_ns = 0;
	__u64 now_ns = 0;

	for (;;) {
		__u64 wait_ns = MIN(MIN(end_ns, interval_end_ns) - now_ns, SERVICE_PERIOD_NS);
		struct timespec timeout = { .tv_nsec = (long)wait_ns };
		int err;

		/* A probe may wake the loop far more often than a terminal should be written to. */
		if (now_ns >= status_due_ns) {
			show_status(run, now_ns);
			status_due_ns = now_ns + SERVICE_PERIOD_NS;
		}
		for (size_t i = 0; i < run->probes->count; i++)
			watches[WATCH_PROBES + i].fd = run->probes->items[i]->fd;
		if (ppoll(watches, WATCH_PROBES + run->probes->count, &timeout, NULL) < 0 &&
		    errno != EINTR)
			return log_err(-errno, "cannot wait for the run to end: %m");
		err = probes_service(run->probes);
		now_ns = clock_now_ns() - run->probes->started_ns;
		if (err || must_end(run, watches) || now_ns >= end_ns)
			return err;
		if (now_ns < interval_end_ns)
			continue;
		log_status_clear();
		err = run->on_interval(run->context);
		if (err)
			return err;
		/* An interval that was slept through joins the next one. */
		interval_end_ns = (now_ns / run->args->interval_ns + 1) * run->args->interval_ns;
	}
}

static int start_and_loop(const struct run *run)
{
	size_t count = WATCH_PROBES + run->probes->count;
	AUTO_FREE struct pollfd *watches = xcalloc(count, sizeof(*watches));
	AUTO_CLOSE int signal_fd = signals_open();
	AUTO_CLOSE int pidfd = -1;
	int err = signal_fd < 0 ? signal_fd : probes_start(run->probes);

	if (err || signals_stop_pending())
		return err;
	if (run->args->pid) {
		pidfd = (int)syscall(SYS_pidfd_open, run->args->pid, 0);
		if (pidfd < 0)
			return errno == ESRCH
				       ? 0
				       : log_err(-errno, "cannot watch pid %d: %m", run->args->pid);
	}
	for (size_t i = 0; i < count; i++)
		watches[i].events = POLLIN;
	watches[WATCH_SIGNALS].fd = signal_fd;
	watches[WATCH_CHILD].fd = run->child ? run->child->pidfd : -1;
	watches[WATCH_PID].fd = pidfd;
	log_debug("the run has begun");
	err = run->child ? child_release(run->child) : 0;
	return err ?: loop(run, watches);
}

int run_to_end(const struct run *run)
{
	int err = start_and_loop(run);

	log_status_clear();
	probes_stop(run->probes);
	if (run->child)
		child_finish(run->child);
	return err;
}

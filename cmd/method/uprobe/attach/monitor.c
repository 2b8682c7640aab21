// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Others wait for what happens here: a writer for the probes to come off, an outsider for the
 * family's link to go. So it runs on a thread of its own, the monitor, which never waits for
 * output.
 */
#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#include "base/clock.h"
#include "host/job_control.h"
#include "method/uprobe/attach/scope_state.h"

enum {
	WAIT_SIGIO, /* a writer waits, or the monitor is to end */
	WAIT_PROBES,
	WAIT_JOB_CONTROL,
	WAIT_FILES,
};

void monitor_check_files(struct scope *scope)
{
	vec_for(file, &scope->links.files) {
		enum binary_change change = file->change == BINARY_WRITTEN
						    ? file->change
						    : binary_guard_check(&file->guard);

		if (change == BINARY_WRITTEN && (file->linking || file->guard.leased))
			links_drop_file(&scope->links, file);
		if (change > file->change && !scope->stopped) {
			file->change = change;
			file->changed_ns = clock_now_ns();
		}
	}
}

/* Sets `waits` and `timeout_ms`. Returns whether an outsider has met the family's link. */
static bool keep_up(struct scope *scope, struct pollfd *waits, int *timeout_ms)
{
	AUTO_LOCK(&scope->lock);

	*timeout_ms = MONITOR_PERIOD_MS;
	if (!scope->attached)
		return false;
	monitor_check_files(scope);
	for (size_t i = 0; i < scope->links.files.count; i++)
		waits[WAIT_FILES + i].fd =
			scope->stopped ? -1 : scope->links.files.items[i].guard.inotify_fd;
	if (scope->stopped)
		return false;
	if (!scope->follower)
		family_remove_ended(&scope->links.family);
	*timeout_ms = children_search(scope);
	if (!scope->uprobes->skel->bss->outsider_hits || !links_find(&scope->links, LINKS_FAMILY))
		return false;
	links_begin_handover(&scope->links);
	return true;
}

static void finish_handover(struct scope *scope)
{
	children_follow(scope);
	pthread_mutex_lock(&scope->lock);
	links_end_handover(&scope->links);
	pthread_mutex_unlock(&scope->lock);
}

static void *run_monitor(void *context)
{
	struct scope *scope = context;
	size_t count = WAIT_FILES + scope->links.files.count;
	AUTO_FREE struct pollfd *waits = xcalloc(count, sizeof(*waits));
	struct signalfd_siginfo signal;
	int timeout_ms = MONITOR_PERIOD_MS;

	for (size_t i = 0; i < count; i++)
		waits[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	waits[WAIT_SIGIO].fd = scope->sigio_fd;
	waits[WAIT_PROBES].fd = ring_buffer__epoll_fd(scope->wake_ups);
	waits[WAIT_JOB_CONTROL].fd = scope->job_control_fd;
	scope->monitor_tid = gettid();
	sem_post(&scope->monitor_ready);
	while (!__atomic_load_n(&scope->ending, __ATOMIC_ACQUIRE)) {
		if (keep_up(scope, waits, &timeout_ms))
			finish_handover(scope);
		poll(waits, count, timeout_ms);
		while (read(scope->sigio_fd, &signal, sizeof(signal)) > 0)
			;
		ring_buffer__consume(scope->wake_ups);
		if (waits[WAIT_JOB_CONTROL].revents)
			job_control_stop_after(scope->root);
	}
	return NULL;
}

static int ignore_wake_up(void *context, void *data, size_t size)
{
	(void)context, (void)data, (void)size;
	return 0;
}

int monitor_start(struct scope *scope)
{
	sigset_t sigio;
	int err;

	sigemptyset(&sigio);
	sigaddset(&sigio, SIGIO);
	scope->sigio_fd = signalfd(-1, &sigio, SFD_NONBLOCK | SFD_CLOEXEC);
	if (scope->sigio_fd < 0)
		return -errno;
	scope->wake_ups = ring_buffer__new(bpf_map__fd(scope->uprobes->skel->maps.wake_ups),
					   ignore_wake_up, NULL, NULL);
	if (!scope->wake_ups)
		return -errno;
	if (scope->uprobes->config->child) {
		scope->job_control_fd = job_control_defer();
		if (scope->job_control_fd < 0)
			return scope->job_control_fd;
	}
	err = thread_start(&scope->monitor, run_monitor, scope);
	while (!err && sem_wait(&scope->monitor_ready) && errno == EINTR)
		;
	return err;
}

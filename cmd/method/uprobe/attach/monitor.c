// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The keeper's loop. Others wait for what happens here: a writer for the probes to come off, and a
 * reader or an outsider for an untied link to go.
 */
#include "method/uprobe/attach/monitor.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/time.h>

#include "base/clock.h"
#include "host/job_control.h"
#include "method/uprobe/attach/monitor_state.h"

enum {
	WAIT_SOCKET,
	WAIT_SIGIO, /* a writer has broken a lease */
	WAIT_PROBES,
	WAIT_OPENS,
	WAIT_FILES,
};

struct loop {
	struct monitor monitor;
	struct ring_buffer *wake_ups;
	int sigio_fd;
	int err;
	bool attached;
	__u64 due_ns; /* of what no event announces */
};

static struct monitor *monitor_of(void *context)
{
	return &((struct loop *)context)->monitor;
}

static void publish_cpu_time(struct monitor *monitor)
{
	struct rusage children = {};
	struct timeval sum;

	getrusage(RUSAGE_CHILDREN, &children);
	timeradd(&children.ru_utime, &children.ru_stime, &sum);
	__atomic_store_n(&monitor->status->cpu_ns,
			 clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) + sum.tv_sec * NS_PER_S +
				 sum.tv_usec * NS_PER_US,
			 __ATOMIC_RELAXED);
}

/* Whoever waits in an open is let in only when no file is due for a change. */
static void settle(struct monitor *monitor)
{
	do {
		readers_take_events(monitor);
		file_events_check(monitor);
	} while (linking_step(monitor));
}

static void catch_up(struct monitor *monitor)
{
	struct open_events events = {};

	if (monitor->stopped) {
		opens_take(monitor->opens, &events);
		vec_for(event, &events) {
			if (event->kind == OPEN_READ)
				closer_wait(monitor->uprobes->closer);
		}
		vec_free(&events);
		file_events_check(monitor);
	} else {
		settle(monitor);
	}
	opens_allow(monitor->opens);
}

/* Returns in how many milliseconds it wants to run again. */
static int keep_up(struct loop *loop, struct pollfd *waits, bool has_news)
{
	struct monitor *monitor = &loop->monitor;
	__u64 now_ns = clock_now_ns();
	bool is_due = now_ns >= loop->due_ns;
	AUTO_LOCK(&monitor->lock);
	int timeout_ms;

	if (is_due) {
		loop->due_ns = now_ns + MONITOR_PERIOD_MS * NS_PER_MS;
		if (!monitor->stopped) {
			readers_take_events(monitor);
			readers_review(monitor);
		}
	}
	if ((!monitor->follower || monitor->search.is_on) && (is_due || has_news))
		family_remove_ended(&monitor->links.family);
	if (is_due || has_news)
		catch_up(monitor);
	for (size_t i = 0; i < monitor->links.files.count; i++)
		waits[WAIT_FILES + i].fd =
			monitor->stopped ? -1 : monitor->links.files.items[i].guard.inotify_fd;
	timeout_ms = monitor->stopped ? MONITOR_PERIOD_MS : children_search(monitor, false);
	publish_cpu_time(monitor);
	timeout_ms = MIN(timeout_ms, file_events_timeout_ms(monitor));
	return MIN(timeout_ms, (int)((loop->due_ns - now_ns) / NS_PER_MS) + 1);
}

static void serve(struct loop *loop, int socket)
{
	size_t count = WAIT_FILES + loop->monitor.links.files.count;
	AUTO_FREE struct pollfd *waits = xcalloc(count, sizeof(*waits));
	struct signalfd_siginfo signal;
	bool has_news = true;

	for (size_t i = 0; i < count; i++)
		waits[i] = (struct pollfd){ .fd = -1, .events = POLLIN };
	waits[WAIT_SOCKET].fd = socket;
	waits[WAIT_SIGIO].fd = loop->sigio_fd;
	waits[WAIT_PROBES].fd = ring_buffer__epoll_fd(loop->wake_ups);
	waits[WAIT_OPENS].fd = opens_fd(loop->monitor.opens);
	do {
		int ready = poll(waits, count, keep_up(loop, waits, has_news));

		has_news = ready != 1 || !waits[WAIT_SOCKET].revents;
		while (waits[WAIT_SIGIO].revents &&
		       read(loop->sigio_fd, &signal, sizeof(signal)) > 0)
			;
		ring_buffer__consume(loop->wake_ups);
	} while (!waits[WAIT_SOCKET].revents || keeper_serve(socket, loop));
}

static int ignore_wake_up(void *context, void *data, size_t size)
{
	(void)context, (void)data, (void)size;
	return 0;
}

static int open_waits(struct loop *loop)
{
	sigset_t sigio;

	sigemptyset(&sigio);
	sigaddset(&sigio, SIGIO);
	loop->sigio_fd = signalfd(-1, &sigio, SFD_NONBLOCK | SFD_CLOEXEC);
	if (loop->sigio_fd < 0)
		return -errno;
	loop->wake_ups = ring_buffer__new(bpf_map__fd(loop->monitor.uprobes->skel->maps.wake_ups),
					  ignore_wake_up, NULL, NULL);
	return loop->wake_ups ? 0 : -errno;
}

void monitor_list_fds(const struct uprobes *uprobes, struct fds *fds)
{
	*vec_push(fds) = bpf_program__fd(uprobes->skel->progs.bpfprof__point);
	*vec_push(fds) = bpf_program__fd(uprobes->skel->progs.bpfprof__return);
	*vec_push(fds) = bpf_map__fd(uprobes->skel->maps.members);
	*vec_push(fds) = bpf_map__fd(uprobes->skel->maps.offspring);
	*vec_push(fds) = bpf_map__fd(uprobes->skel->maps.wake_ups);
	vec_for(range, &uprobes->ranges) {
		struct binary *const *layers = range->binary->layers;

		*vec_push(fds) = range->binary->fd;
		for (size_t i = 0; i < ARRAY_SIZE(range->binary->layers) && layers[i]; i++)
			*vec_push(fds) = layers[i]->fd;
		if (range->binary->only_upper)
			*vec_push(fds) = range->binary->only_upper->fd;
	}
	vec_for(fd, &uprobes->trial_links)
		*vec_push(fds) = *fd;
}

static void stop(struct monitor *monitor)
{
	monitor->stopped = true;
	opens_hold_starts(monitor->opens, false);
	links_close(&monitor->links);
}

/* Readers and writers are let in only once the probes are off. The process's end frees the rest. */
static void clean_up(struct monitor *monitor)
{
	AUTO_LOCK(&monitor->lock);

	stop(monitor);
	children_let_go(monitor);
	closer_wait(monitor->uprobes->closer);
	vec_for(file, &monitor->links.files)
		binary_guard_clear(&file->guard);
	opens_free(monitor->opens);
}

void monitor_run(void *context, int socket)
{
	const struct monitor_setup *setup = context;
	struct uprobes *uprobes = setup->uprobes;
	struct loop loop = { .monitor = { .uprobes = uprobes,
					  .status = setup->status,
					  .owner = (pid_t)uprobes->skel->rodata->own_pid,
					  .root = setup->root,
					  .lock = PTHREAD_MUTEX_INITIALIZER } };

	uprobes->skel->bss->keeper_pid = getpid();
	/* The workers of bpfprof's closer are not in the fork. */
	uprobes->closer = closer_new();
	closer_share_backlog(uprobes->closer, &setup->status->backlog);
	links_init(&loop.monitor.links, uprobes, setup->status);
	loop.monitor.opens = opens_new(uprobes->ranges.count, loop.monitor.owner);
	loop.err = open_waits(&loop);
	if (keeper_serve(socket, &loop) && loop.attached)
		serve(&loop, socket);
	clean_up(&loop.monitor);
}

__s64 monitor_attach(void *context, const void *argument, struct pids *answer)
{
	struct loop *loop = context;
	AUTO_LOCK(&loop->monitor.lock);
	int err = loop->err ?: file_events_start(&loop->monitor) ?: linking_start(&loop->monitor);

	(void)argument, (void)answer;
	loop->attached = !err;
	return err;
}

__s64 monitor_start(void *context, const void *argument, struct pids *answer)
{
	struct monitor *monitor = monitor_of(context);
	AUTO_LOCK(&monitor->lock);

	(void)argument, (void)answer;
	children_search(monitor, true);
	monitor->search.unfound = 0;
	monitor->status->late = monitor->status->missed = 0;
	publish_cpu_time(monitor);
	return 0;
}

__s64 monitor_sync(void *context, const void *argument, struct pids *answer)
{
	AUTO_LOCK(&monitor_of(context)->lock);

	(void)argument, (void)answer;
	return 0;
}

__s64 monitor_replace(void *context, const void *argument, struct pids *answer)
{
	const struct replacement *replacement = argument;
	struct point_range points = replacement->points;
	struct monitor *monitor = monitor_of(context);
	AUTO_LOCK(&monitor->lock);
	int err;

	(void)answer;
	points.picks = replacement->picks;
	err = links_replace(&monitor->links, replacement->link_group, &points);
	publish_cpu_time(monitor);
	return err;
}

__s64 monitor_empty(void *context, const void *argument, struct pids *answer)
{
	struct monitor *monitor = monitor_of(context);
	const struct point_range *groups = monitor->uprobes->link_groups.items;
	const __u32 *list = argument;
	AUTO_LOCK(&monitor->lock);

	(void)answer;
	for (__u32 i = 1; i <= list[0]; i++)
		links_replace(&monitor->links, list[i],
			      &(struct point_range){ .binary = groups[list[i]].binary });
	publish_cpu_time(monitor);
	return 0;
}

__s64 monitor_list_members(void *context, const void *argument, struct pids *answer)
{
	struct monitor *monitor = monitor_of(context);
	AUTO_LOCK(&monitor->lock);

	(void)argument;
	family_list(&monitor->links.family, answer);
	return 0;
}

__s64 monitor_list_linked(void *context, const void *argument, struct pids *answer)
{
	struct monitor *monitor = monitor_of(context);
	AUTO_LOCK(&monitor->lock);

	(void)argument;
	links_list_linked(&monitor->links, answer);
	return 0;
}

__s64 monitor_has_link(void *context, const void *argument, struct pids *answer)
{
	const struct link_query *query = argument;
	struct monitor *monitor = monitor_of(context);
	AUTO_LOCK(&monitor->lock);
	const struct member *member = family_find(&monitor->links.family, query->pid);
	enum linking linking = monitor->status->files[query->file].linking;

	(void)answer;
	return linking == LINKS_EACH ? member && member->is_linked[query->file]
				     : linking != LINKS_NONE;
}

__s64 monitor_stamp_files(void *context, const void *argument, struct pids *answer)
{
	__u64 stamp = 0;

	(void)argument, (void)answer;
	vec_for(file, &monitor_of(context)->links.files)
		stamp = 31 * stamp + (file->status->change ? binary_guard_stamp(&file->guard) : 0);
	return (__s64)stamp;
}

__s64 monitor_drop_file(void *context, const void *argument, struct pids *answer)
{
	struct monitor *monitor = monitor_of(context);
	AUTO_LOCK(&monitor->lock);

	(void)answer;
	file_events_drop(monitor, &monitor->links.files.items[*(const size_t *)argument]);
	return 0;
}

__s64 monitor_has_waiting_tracee(void *context, const void *argument, struct pids *answer)
{
	(void)context, (void)argument, (void)answer;
	return job_control_tracee_is_waiting();
}

__s64 monitor_stop(void *context, const void *argument, struct pids *answer)
{
	struct monitor *monitor = monitor_of(context);
	AUTO_LOCK(&monitor->lock);

	(void)argument, (void)answer;
	if (monitor->stopped)
		return 0;
	file_events_stop(monitor);
	children_count_missed(monitor);
	monitor->search.is_on = false;
	stop(monitor);
	return 0;
}

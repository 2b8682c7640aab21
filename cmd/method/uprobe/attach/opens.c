// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/opens.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/fanotify.h>
#include <sys/stat.h>

#include "base/thread.h"
#include "method/uprobe/attach/file_users.h"
#include "method/follow/keeper.h"

#define EVENTS (FAN_OPEN_PERM | FAN_OPEN_EXEC_PERM | FAN_CLOSE)
#define EVENTS_AT_ONCE 32

struct mark {
	const struct binary *files[2]; /* those that have the probes: none, one, or two layers' */
	bool has_seen_keeper;
};

struct queued {
	struct open_event event;
	int fd; /* in the thread's table, while the opener waits; or -1 */
	bool is_taken;
	bool is_allowed;
};

struct opens {
	pid_t owner;
	int news_fd; /* for the keeper */
	int work_fd; /* for the thread */
	pthread_t thread;
	bool has_thread;
	sem_t done;

	/* The thread's own. */
	int group_fd;
	struct pids in_exec;

	pthread_mutex_t lock; /* of what follows */
	struct mark *marks;
	size_t count;
	VEC(struct queued) queue;
	bool holds_starts;
	bool ending;
	struct {
		unsigned int flags; /* of fanotify_mark(), or 0 */
		const struct binary *file;
		bool failed;
	} order;
};

static void answer(const struct opens *opens, int *fd)
{
	struct fanotify_response response = { .fd = *fd, .response = FAN_ALLOW };

	/* That fails only if the opener has been killed. */
	while (*fd >= 0 && write(opens->group_fd, &response, sizeof(response)) < 0 &&
	       errno == EINTR)
		;
	fd_close(fd);
}

static void enqueue(struct opens *opens, enum open_kind kind, size_t file, pid_t tid, int fd)
{
	AUTO_LOCK(&opens->lock);

	*vec_push(&opens->queue) =
		(struct queued){ .event = { kind, file, tid },
				 .fd = fd,
				 .is_allowed = kind == OPEN_START && !opens->holds_starts };
	eventfd_write(opens->news_fd, 1);
}

/* The file's number, or -1 if it has lost its mark. */
static ssize_t find_mark(struct opens *opens, int fd, bool by_keeper)
{
	struct stat status;
	int err = fstat(fd, &status);
	AUTO_LOCK(&opens->lock);

	for (size_t i = 0; !err && i < opens->count; i++) {
		struct mark *mark = &opens->marks[i];

		for (size_t n = 0; n < ARRAY_SIZE(mark->files) && mark->files[n]; n++) {
			if (mark->files[n]->dev != status.st_dev ||
			    mark->files[n]->inode != status.st_ino)
				continue;
			mark->has_seen_keeper |= by_keeper;
			return (ssize_t)i;
		}
	}
	return -1;
}

/* execve() asks twice: first with FAN_OPEN_EXEC_PERM, and then as any open does. */
static bool ends_exec(struct opens *opens, pid_t tid)
{
	vec_for(other, &opens->in_exec) {
		if (*other == tid) {
			vec_erase(&opens->in_exec, other);
			return true;
		}
	}
	return false;
}

static void handle_event(struct opens *opens, const struct fanotify_event_metadata *event)
{
	pid_t tid = event->pid;
	int fd = event->fd;
	ssize_t file = find_mark(opens, fd, tid == getpid());
	/* Two keepers must not wait for each other. */
	bool is_ours = file < 0 || !tgkill(opens->owner, tid, 0) || keeper_has_thread(tid);

	if (event->mask & FAN_CLOSE) {
		close(fd);
		if (!is_ours)
			enqueue(opens, OPEN_CLOSED, file, tid, -1);
	} else if (is_ours) {
		answer(opens, &fd);
	} else if (event->mask & FAN_OPEN_EXEC_PERM) {
		*vec_push(&opens->in_exec) = tid;
		answer(opens, &fd);
	} else if (ends_exec(opens, tid) || thread_is_in_loader(tid)) {
		enqueue(opens, OPEN_START, file, tid, fd);
	} else {
		enqueue(opens, thread_opens_write_only(tid) ? OPEN_WRITE : OPEN_READ, file, tid,
			fd);
	}
}

static void read_events(struct opens *opens)
{
	struct fanotify_event_metadata events[EVENTS_AT_ONCE];
	ssize_t size = read(opens->group_fd, events, sizeof(events));

	for (const struct fanotify_event_metadata *event = events; FAN_EVENT_OK(event, size);
	     event = FAN_EVENT_NEXT(event, size))
		handle_event(opens, event);
}

/* False when the thread is to end. */
static bool do_work(struct opens *opens)
{
	AUTO_LOCK(&opens->lock);
	size_t kept = 0;

	if (opens->order.flags) {
		/* The path is in /proc/self, which has the table of the process's first thread. */
		opens->order.failed = fanotify_mark(opens->group_fd, opens->order.flags, EVENTS,
						    AT_FDCWD, opens->order.file->attach_path);
		opens->order.flags = 0;
		sem_post(&opens->done);
	}
	vec_for(queued, &opens->queue) {
		if (queued->is_allowed)
			answer(opens, &queued->fd);
		if (queued->fd >= 0 || !queued->is_taken)
			opens->queue.items[kept++] = *queued;
	}
	opens->queue.count = kept;
	return !opens->ending;
}

static void *run(void *context)
{
	struct opens *opens = context;
	int kept[] = { opens->news_fd, opens->work_fd };
	struct pollfd waits[] = { { opens->work_fd, POLLIN, 0 }, { -1, POLLIN, 0 } };
	eventfd_t count;

	if (!unshare(CLONE_FILES)) {
		close_all_but(&(struct fds){ kept, ARRAY_SIZE(kept), 0 });
		/* The kernel lets an opener in unasked when a limited queue is full. */
		opens->group_fd = fanotify_init(FAN_CLASS_CONTENT | FAN_NONBLOCK | FAN_REPORT_TID |
							FAN_UNLIMITED_QUEUE,
						O_RDONLY | O_NONBLOCK);
	}
	waits[1].fd = opens->group_fd;
	while (do_work(opens)) {
		poll(waits, ARRAY_SIZE(waits), -1);
		eventfd_read(opens->work_fd, &count);
		read_events(opens);
	}
	fd_close(&opens->group_fd);
	return NULL;
}

struct opens *opens_new(size_t count, pid_t owner)
{
	struct opens *opens = xcalloc(1, sizeof(*opens));

	opens->owner = owner;
	opens->group_fd = -1;
	opens->news_fd = eventfd(0, EFD_NONBLOCK);
	opens->work_fd = eventfd(0, EFD_NONBLOCK);
	opens->count = count;
	opens->marks = xcalloc(count, sizeof(*opens->marks));
	pthread_mutex_init(&opens->lock, NULL);
	sem_init(&opens->done, 0, 0);
	return opens;
}

int opens_fd(const struct opens *opens)
{
	return opens->news_fd;
}

static bool order(struct opens *opens, unsigned int flags, const struct binary *file)
{
	pthread_mutex_lock(&opens->lock);
	opens->order.flags = flags;
	opens->order.file = file;
	pthread_mutex_unlock(&opens->lock);
	eventfd_write(opens->work_fd, 1);
	while (sem_wait(&opens->done) && errno == EINTR)
		;
	return !opens->order.failed;
}

static void set_mark(struct opens *opens, size_t file, struct mark mark)
{
	AUTO_LOCK(&opens->lock);

	opens->marks[file] = mark;
}

/* Before Linux 6.5 an open through an overlay raises no event on the file in the layer. */
static bool sees_own_open(struct opens *opens, size_t file, const struct binary *binary)
{
	AUTO_CLOSE int fd = open(binary->attach_path, O_RDONLY);
	AUTO_LOCK(&opens->lock);

	return fd >= 0 && opens->marks[file].has_seen_keeper;
}

/* Probes belong to the file in an overlay's layer, which other mounts show too. */
bool opens_mark(struct opens *opens, size_t file, const struct binary *binary)
{
	const struct binary *real =
		binary->overlay_birth ? binary->layers[0] ?: binary->only_upper : binary;
	struct mark mark = { .files = { real, binary->layers[1] } };

	if (!real || opens->news_fd < 0 || opens->work_fd < 0)
		return false;
	opens->has_thread = opens->has_thread || !thread_start(&opens->thread, run, opens);
	if (!opens->has_thread)
		return false;
	set_mark(opens, file, mark);
	if (order(opens, FAN_MARK_ADD, real) &&
	    (!mark.files[1] || order(opens, FAN_MARK_ADD, mark.files[1])) &&
	    sees_own_open(opens, file, binary))
		return true;
	opens_unmark(opens, file);
	return false;
}

void opens_unmark(struct opens *opens, size_t file)
{
	const struct mark *mark = &opens->marks[file];

	for (size_t n = 0; n < ARRAY_SIZE(mark->files) && mark->files[n]; n++)
		order(opens, FAN_MARK_REMOVE, mark->files[n]);
	set_mark(opens, file, (struct mark){});
}

void opens_take(struct opens *opens, struct open_events *events)
{
	AUTO_LOCK(&opens->lock);
	eventfd_t count;

	eventfd_read(opens->news_fd, &count);
	vec_for(queued, &opens->queue) {
		if (!queued->is_taken)
			*vec_push(events) = queued->event;
		queued->is_taken = true;
	}
}

void opens_allow(struct opens *opens)
{
	AUTO_LOCK(&opens->lock);

	vec_for(queued, &opens->queue)
		queued->is_allowed |= queued->is_taken;
	if (opens->queue.count)
		eventfd_write(opens->work_fd, 1);
}

void opens_hold_starts(struct opens *opens, bool holds)
{
	AUTO_LOCK(&opens->lock);

	if (opens->holds_starts && !holds) {
		vec_for(queued, &opens->queue)
			queued->is_allowed |= queued->event.kind == OPEN_START;
		eventfd_write(opens->work_fd, 1);
	}
	opens->holds_starts = holds;
}

void opens_free(struct opens *opens)
{
	pthread_mutex_lock(&opens->lock);
	opens->ending = true;
	pthread_mutex_unlock(&opens->lock);
	eventfd_write(opens->work_fd, 1);
	if (opens->has_thread)
		pthread_join(opens->thread, NULL);
	fd_close(&opens->news_fd);
	fd_close(&opens->work_fd);
	vec_free(&opens->in_exec);
	vec_free(&opens->queue);
	free(opens->marks);
	free(opens);
}

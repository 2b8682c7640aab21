// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/spool.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/thread.h"
#include "base/vec.h"
#include "host/caps.h"
#include "host/signals.h"

#define ROOM_BYTES (1UL << 20)
/* A reader that keeps up gets each write before the writer goes on, as it would without a queue. */
#define KEEP_UP_MS 50
#define PATIENCE_NS (2 * NS_PER_S)

/* It lasts until the process ends, since its thread may never come back from a write. */
struct spool {
	int fd;
	const char *fifo;
	pid_t owner;
	pthread_mutex_t lock;
	pthread_cond_t changed;
	VEC(char) waiting;
	/* Those bytes, and the ones that the thread has taken and not yet written. */
	size_t backlog;
	int err;
};

/* Small writes show that a slow reader is still reading. */
static void write_batch(struct spool *spool, const char *bytes, size_t size)
{
	while (size && !spool->err) {
		ssize_t done;
		int err;

		pthread_mutex_unlock(&spool->lock);
		done = write(spool->fd, bytes, MIN(size, PIPE_BUF));
		err = done < 0 ? -errno : 0;
		/*
		 * Another process may have made the descriptor non-blocking for all who share it.
		 */
		if (err == -EAGAIN)
			poll(&(struct pollfd){ .fd = spool->fd, .events = POLLOUT }, 1, -1);
		pthread_mutex_lock(&spool->lock);
		if (err && err != -EAGAIN && err != -EINTR)
			spool->err = err;
		done = MAX(done, 0);
		bytes += done;
		size -= done;
		spool->backlog -= done;
	}
}

static void *write_forever(void *context)
{
	struct spool *spool = context;
	int fd = spool->fd < 0 ? open(spool->fifo, O_WRONLY | O_CLOEXEC) : spool->fd;
	int err = fd < 0 ? -errno : 0;

	caps_keep_only(0);
	pthread_mutex_lock(&spool->lock);
	spool->fd = fd;
	spool->err = spool->err ?: err;
	for (;;) {
		AUTO_FREE char *batch = spool->waiting.items;
		size_t size = spool->waiting.count;

		memset(&spool->waiting, 0, sizeof(spool->waiting));
		write_batch(spool, batch, size);
		pthread_cond_broadcast(&spool->changed);
		while (!spool->waiting.count)
			pthread_cond_wait(&spool->changed, &spool->lock);
	}
	return NULL;
}

struct spool *spool_new(int fd, const char *fifo)
{
	struct spool *spool = xcalloc(1, sizeof(*spool));
	pthread_t thread;

	*spool = (struct spool){ .fd = fd,
				 .fifo = fifo,
				 .owner = getpid(),
				 .lock = PTHREAD_MUTEX_INITIALIZER,
				 .changed = PTHREAD_COND_INITIALIZER };
	if (!thread_start(&thread, write_forever, spool))
		return spool;
	free(spool);
	return NULL;
}

/* With the lock held. */
static bool await_backlog(struct spool *spool, size_t at_most, int wait_ms)
{
	__u64 end_ns = clock_now_ns() + wait_ms * NS_PER_MS;
	struct timespec end = { (time_t)(end_ns / NS_PER_S), (long)(end_ns % NS_PER_S) };

	while (spool->backlog > at_most && !spool->err) {
		if (pthread_cond_clockwait(&spool->changed, &spool->lock, CLOCK_MONOTONIC, &end))
			return false;
	}
	return true;
}

static void enqueue(struct spool *spool, const char *bytes, size_t size)
{
	AUTO_LOCK(&spool->lock);
	__auto_type waiting = &spool->waiting;
	bool keeps_up = !spool->backlog;

	/* Not xrealloc(), whose message about a lack of memory would come back here. */
	if (!spool->err && waiting->count + size > waiting->room) {
		char *grown = realloc(waiting->items, 2 * (waiting->count + size));

		spool->err = grown ? 0 : -ENOMEM;
		waiting->items = grown ?: waiting->items;
		waiting->room = 2 * (waiting->count + size);
	}
	if (spool->err)
		return;
	memcpy(waiting->items + waiting->count, bytes, size);
	waiting->count += size;
	spool->backlog += size;
	pthread_cond_broadcast(&spool->changed);
	if (keeps_up)
		await_backlog(spool, 0, KEEP_UP_MS);
}

static ssize_t write_stream(void *context, const char *bytes, size_t size)
{
	struct spool *spool = context;

	/* A forked child has no such thread. */
	if (getpid() != spool->owner)
		return write(spool->fd, bytes, size);
	if (size)
		enqueue(spool, bytes, size);
	return (ssize_t)size;
}

FILE *spool_stream(struct spool *spool)
{
	return xcheck(fopencookie(spool, "w", (cookie_io_functions_t){ .write = write_stream }));
}

bool spool_has_room(struct spool *spool, int wait_ms)
{
	AUTO_LOCK(&spool->lock);

	return await_backlog(spool, ROOM_BYTES, wait_ms);
}

int spool_error(struct spool *spool)
{
	AUTO_LOCK(&spool->lock);

	return spool->err;
}

int spool_drain(struct spool *spool)
{
	AUTO_LOCK(&spool->lock);
	__u64 moved_ns = clock_now_ns();

	for (size_t before = spool->backlog; !await_backlog(spool, 0, KEEP_UP_MS);
	     before = spool->backlog) {
		if (spool->backlog != before)
			moved_ns = clock_now_ns();
		if (signals_stop_pending() && clock_now_ns() - moved_ns > PATIENCE_NS)
			spool->err = -ETIMEDOUT;
	}
	return spool->err;
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/attach/closer.h"

#include "base/thread.h"
#include "method/uprobe/attach/detached.h"

/* A link keeps its breakpoints until a worker is free for it. */
#define MAX_WORKERS 256

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	pthread_cond_t closed;
	struct fds queue;
	VEC(pthread_t) workers;
	size_t busy;
	size_t *shared_backlog; /* or NULL */
	bool ending;
};

struct closer *closer_new(void)
{
	struct closer *closer = xcalloc(1, sizeof(*closer));

	pthread_mutex_init(&closer->lock, NULL);
	pthread_cond_init(&closer->changed, NULL);
	pthread_cond_init(&closer->closed, NULL);
	return closer;
}

void closer_share_backlog(struct closer *closer, size_t *backlog)
{
	closer->shared_backlog = backlog;
}

static void update_backlog(const struct closer *closer)
{
	if (closer->shared_backlog)
		__atomic_store_n(closer->shared_backlog, closer->queue.count + closer->busy,
				 __ATOMIC_RELAXED);
}

static int close_one(void *fd)
{
	return close(*(int *)fd);
}

/* With the lock held, which it lets go of meanwhile. */
static void close_next(struct closer *closer)
{
	int fd = closer->queue.items[--closer->queue.count];

	closer->busy++;
	pthread_mutex_unlock(&closer->lock);
	detached_call(close_one, &fd);
	pthread_mutex_lock(&closer->lock);
	closer->busy--;
	update_backlog(closer);
	pthread_cond_broadcast(&closer->closed);
}

static void *work(void *context)
{
	struct closer *closer = context;
	AUTO_LOCK(&closer->lock);

	while (!closer->ending) {
		if (closer->queue.count)
			close_next(closer);
		else
			pthread_cond_wait(&closer->changed, &closer->lock);
	}
	return NULL;
}

/* Without threads, closer_wait() does the work. */
static void add_workers(struct closer *closer)
{
	pthread_t worker;

	while (closer->workers.count < MAX_WORKERS &&
	       closer->workers.count < closer->busy + closer->queue.count &&
	       !thread_start(&worker, work, closer))
		*vec_push(&closer->workers) = worker;
}

void closer_take(struct closer *closer, struct fds *fds)
{
	pthread_mutex_lock(&closer->lock);
	vec_for(fd, fds) {
		*vec_push(&closer->queue) = *fd;
		pthread_cond_signal(&closer->changed);
	}
	update_backlog(closer);
	add_workers(closer);
	pthread_mutex_unlock(&closer->lock);
	vec_free(fds);
}

size_t closer_backlog(struct closer *closer)
{
	AUTO_LOCK(&closer->lock);

	return closer->queue.count + closer->busy;
}

void closer_wait(struct closer *closer)
{
	AUTO_LOCK(&closer->lock);

	while (closer->queue.count || closer->busy) {
		if (closer->queue.count)
			close_next(closer);
		else
			pthread_cond_wait(&closer->closed, &closer->lock);
	}
}

void closer_free(struct closer *closer)
{
	closer_wait(closer);
	pthread_mutex_lock(&closer->lock);
	closer->ending = true;
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	vec_for(worker, &closer->workers)
		pthread_join(*worker, NULL);
	vec_free(&closer->workers);
	vec_free(&closer->queue);
	pthread_cond_destroy(&closer->changed);
	pthread_cond_destroy(&closer->closed);
	pthread_mutex_destroy(&closer->lock);
	free(closer);
}

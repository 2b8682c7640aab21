// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "host/closer.h"

#include <pthread.h>

#define MAX_WORKERS 32
#define WORKER_STACK_BYTES (256UL * 1024)

struct closer {
	pthread_mutex_t lock;
	pthread_cond_t changed;
	struct fds queue;
	VEC(pthread_t) workers;
	size_t busy;
	bool ending;
};

struct closer *closer_new(void)
{
	struct closer *closer = xcalloc(1, sizeof(*closer));

	pthread_mutex_init(&closer->lock, NULL);
	pthread_cond_init(&closer->changed, NULL);
	return closer;
}

static void *work(void *context)
{
	struct closer *closer = context;

	pthread_mutex_lock(&closer->lock);
	while (closer->queue.count || !closer->ending) {
		int fd;

		if (!closer->queue.count) {
			pthread_cond_wait(&closer->changed, &closer->lock);
			continue;
		}
		fd = closer->queue.items[--closer->queue.count];
		closer->busy++;
		pthread_mutex_unlock(&closer->lock);
		close(fd);
		pthread_mutex_lock(&closer->lock);
		closer->busy--;
	}
	pthread_mutex_unlock(&closer->lock);
	return NULL;
}

/* Without threads, closer_free() does the work. */
static void hire(struct closer *closer)
{
	pthread_attr_t attr;
	pthread_t worker;

	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, WORKER_STACK_BYTES);
	while (closer->workers.count < MAX_WORKERS &&
	       closer->workers.count < closer->busy + closer->queue.count &&
	       !pthread_create(&worker, &attr, work, closer))
		*vec_push(&closer->workers) = worker;
	pthread_attr_destroy(&attr);
}

void closer_take(struct closer *closer, struct fds *fds)
{
	pthread_mutex_lock(&closer->lock);
	vec_for(fd, fds)
		*vec_push(&closer->queue) = *fd;
	hire(closer);
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	vec_free(fds);
}

void closer_free(struct closer *closer)
{
	pthread_mutex_lock(&closer->lock);
	closer->ending = true;
	pthread_cond_broadcast(&closer->changed);
	pthread_mutex_unlock(&closer->lock);
	work(closer);
	vec_for(worker, &closer->workers)
		pthread_join(*worker, NULL);
	vec_free(&closer->workers);
	vec_free(&closer->queue);
	pthread_cond_destroy(&closer->changed);
	pthread_mutex_destroy(&closer->lock);
	free(closer);
}

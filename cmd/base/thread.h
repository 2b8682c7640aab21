/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Helper threads. They start with signals blocked, so none acts on a signal that is the process's.
 */
#pragma once

#include <pthread.h>

#include "base/mem.h"

/* Returns 0 or a negative errno. Nothing is logged. */
int thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

static inline void mutex_release(pthread_mutex_t **mutex)
{
	pthread_mutex_unlock(*mutex);
}

static inline pthread_mutex_t *mutex_acquire(pthread_mutex_t *mutex)
{
	pthread_mutex_lock(mutex);
	return mutex;
}

/* Holds the mutex to the end of the scope. */
#define AUTO_LOCK(mutex)    \
	AUTO(mutex_release) \
	__attribute__((unused)) pthread_mutex_t *held_mutex = mutex_acquire(mutex)

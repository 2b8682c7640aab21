/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Closes descriptors in the background, many at once. Closing a probe waits for RCU grace periods,
 * tens of milliseconds in which nothing else could be done, and which can be shared.
 */
#pragma once

#include <stdbool.h>

#include "method/follow/keeper.h"

struct closer;

struct closer *closer_new(void);
/* Takes the descriptors, and leaves `fds` empty. Any thread may call it. */
void closer_take(struct closer *closer, struct fds *fds);
/* How many are not closed yet. */
size_t closer_backlog(struct closer *closer);
/* Keeps that number there too, for another process. Call it first. */
void closer_share_backlog(struct closer *closer, size_t *backlog);
/* Both wait until all are closed. */
void closer_wait(struct closer *closer);
void closer_free(struct closer *closer);

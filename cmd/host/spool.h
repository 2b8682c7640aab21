/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Output to something that can stall: a pipe, a socket or a terminal. A write that blocked would
 * keep the probes on past `duration`, and deaf to signals. So the bytes go into a queue, and a
 * thread of its own does the writing.
 */
#pragma once

#include <stdbool.h>
#include <stdio.h>

struct spool;

/* Takes over `fd`. With -1 it opens `fifo`, once that has a reader. NULL if it has no thread. */
struct spool *spool_new(int fd, const char *fifo);
/* A new stream into the queue. Writing to it never fails, and never waits for long. */
FILE *spool_stream(struct spool *spool);
/* Whether the queue is short enough for more, after waiting for up to `wait_ms` for that. */
bool spool_has_room(struct spool *spool, int wait_ms);
/* The negative errno of the write that failed, after which all is dropped; or 0. */
int spool_error(struct spool *spool);
/*
 * Waits until all is written, and returns spool_error(). Once a signal has asked bpfprof to end, a
 * reader that takes nothing for two seconds is given up with -ETIMEDOUT.
 */
int spool_drain(struct spool *spool);

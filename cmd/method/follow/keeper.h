/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The keeper is a fork of bpfprof that goes on while bpfprof is stopped, and cleans up when bpfprof
 * has ended in whatever way. It has a session of its own, blocks all signals and has no output.
 * Both run the same code at the same addresses, so a request names a function. Nothing is logged.
 */
#pragma once

#include <sys/types.h>

#include "host/processes.h"

#define KEEPER_NAME "bpfprof-keeper"

struct fds {
	int *items;
	size_t count;
	size_t room;
};

struct keeper {
	pid_t pid;
	int fd; /* readable, between calls, once the keeper has gone */
};

/* Runs in the keeper, with a copy of the caller's argument. It may append to `answer`. */
typedef __s64 keeper_request(void *context, const void *argument, struct pids *answer);

/* Forks. The keeper closes every descriptor but `kept` and its socket, calls `run`, and ends. */
int keeper_start(struct keeper *keeper, const struct fds *kept, void (*run)(void *context, int fd),
		 void *context);
/* Returns what the request did, or -EPIPE if the keeper has gone. `answer` may be NULL. */
__s64 keeper_call(const struct keeper *keeper, keeper_request *request, const void *argument,
		  size_t size, struct pids *answer);
/* Has it clean up, and waits until it has ended. */
void keeper_end(struct keeper *keeper);

/* In the keeper: answers one request. False once bpfprof has closed the socket. */
bool keeper_serve(int fd, void *context);
/* Whether that thread is one of any bpfprof's keeper. */
bool keeper_has_thread(pid_t tid);
/* Closes all other descriptors of the calling thread's table. */
void close_all_but(const struct fds *kept);

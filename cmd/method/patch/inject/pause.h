/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Stops the threads of a running process for a moment, unnoticed by it. Nothing is logged. */
#pragma once

#include "method/patch/inject/space.h"

/* Where a thread will go on: at once, or when a signal handler returns. */
struct resume_point {
	__u64 pc;
	pid_t tid;
	__u64 saved_at; /* in a signal frame; or 0 */
	bool is_fixed; /* the thread sleeps where it cannot be stopped */
};

struct paused_thread {
	pid_t tid;
	enum {
		THREAD_INTERRUPTED,
		THREAD_STOPPED,
		THREAD_ENDED
	} state;
};

struct pause {
	struct space *space;
	__u64 start_ns;
	bool stays; /* the threads stay stopped for the next pause */
	VEC(struct paused_thread) threads;
	VEC(struct resume_point) points;
	struct remote remote;
};

/*
 * Both give -EAGAIN where a later try may work. A thread that did not stop stays traced until the
 * calling thread ends. The pause is to be ended even after a failure.
 */
int pause_one_thread(struct pause *pause, struct space *space);
/* It finds the points too. */
int pause_all_threads(struct pause *pause, struct space *space);
/*
 * Moves each point to where `move` says, after the last call through `remote`. With `moves` false,
 * it only tells whether that can be done.
 */
bool pause_move_points(struct pause *pause, const struct module *module,
		       __typeof__(patch_pc_in) *move, bool moves);
void pause_end(struct pause *pause);

/* Calls `run` on a thread of its own, and again for a while if it gives -EAGAIN. */
typedef int pause_attempt(struct patched_family *family, pid_t pid, bool is_last);
int pause_try(pause_attempt *run, struct patched_family *family, pid_t pid);

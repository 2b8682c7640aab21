/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The CPU time of some threads and of all that they start, by a perf event on each. It is exact at
 * any moment, but the kernel stops and starts an event at each context switch of its thread.
 */
#pragma once

#include "host/processes.h"
#include "method/uprobe/attach/closer.h"

struct thread_times {
	__u64 switches;
	__u64 cpu_ns;
};

/* All zeroes is a closed one. Nothing is logged. */
struct thread_clocks {
	struct fds events;
	/* What an event adds each time that its thread leaves a CPU and returns. */
	double switch_ns;
	/* What it takes, without an event, to wake another thread, sleep, and be woken by it. */
	double turn_ns;
	struct thread_times total; /* of `events`, at the last read */
};

/*
 * Measures those two, in a few milliseconds. A switch between two threads that have inherited the
 * same event costs less than `switch_ns`.
 */
void thread_clocks_calibrate(struct thread_clocks *self);
/* Threads that have ended are left out. After an error there are no events. */
int thread_clocks_open(struct thread_clocks *self, const struct pids *threads);
/* Since the last read, or since they were opened. */
struct thread_times thread_clocks_advance(struct thread_clocks *self);
/* They can be opened again. */
void thread_clocks_close(struct thread_clocks *self);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The CPU time of a family by the scheduler's own account, which costs the family nothing. For a
 * thread that is running, that moves only at the scheduler's tick, every 1 to 10 ms. A process that
 * begins and ends between two reads is missed.
 */
#pragma once

#include "host/processes.h"

struct process_clock {
	pid_t pid;
	__u64 cpu_ns;
	double pace; /* its CPU time in a nanosecond of elapsed time, of late */
};

struct process_clocks {
	VEC(struct process_clock) clocks; /* by pid */
	__u64 read_ns;
};

/*
 * Adds those of these processes that are new, and returns the CPU time that they have used so far.
 */
double process_clocks_add(struct process_clocks *self, const struct pids *pids);
/* The CPU time since the last read. A process that has gone is taken to have kept its pace. */
double process_clocks_advance(struct process_clocks *self, __u64 now_ns);
void process_clocks_list_threads(const struct process_clocks *self, struct pids *threads);
void process_clocks_clear(struct process_clocks *self);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Counts the runs of tail callees with hardware breakpoints, a few stages at a time. */
#pragma once

#include "method/sample/stages.h"
#include "perf/breakpoint.h"

/* x86-64 has four debug registers, and one stays free for a debugger. */
#define TURN_SLOTS 3

/* What has been counted up to one moment. */
struct turn_mark {
	__u64 hits;
	double entry_runs;
	double doubt; /* how far the entry programs ran on while the hits were read */
};

struct turn_slot {
	struct stage *stage;
	struct breakpoint breakpoint;
	int prog_fd;
	struct turn_mark first;
};

struct turns {
	int timer_fd; /* -1 where no breakpoints are wanted or allowed */
	char *refusal; /* why none can be set, or why the latest try failed; or NULL */
	struct turn_slot slots[TURN_SLOTS];
	size_t count; /* 0 between turns */
	__u64 cycle; /* in each, every stage that runs has one turn */
	size_t idle_left; /* how many others may still have one in this cycle */
	__u64 began_ns; /* of the turn, or of the pause after it */
	bool has_paused; /* to pay for a turn, and has not looked at the entry programs since */
	__u64 cpu_ns; /* that beginning the turn took */
	double run_ns; /* the mean of all entry programs in the pause before it */
};

/* Without by_callee it only makes the other functions do nothing. */
int turns_open(struct sampling *self);
void turns_service(struct sampling *self);
/* Takes the breakpoints off, if any are on. */
void turns_end(struct sampling *self);
void turns_clear(struct sampling *self);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Puts slices on tracks so that, on each track, any two either lie apart or one ends inside the
 * other. Viewers cannot draw anything else. Slices must come in the order in which their runs
 * ended.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>

#include "base/mem.h"

/* The ids that are made up for tracks start here, above those of threads and CPUs. */
#define TIMELINE_FIRST_MADE_UP_ID ((1U << 30) + (1U << 20))

/* What made the calls: a thread, or a goroutine on whichever threads. */
struct timeline_owner {
	__u32 pid;
	__u32 tid; /* 0 for a goroutine */
	__u64 goroutine;
};

struct timeline_place {
	__u32 track; /* a thread's first track has the thread's id */
	unsigned int number; /* which of its owner's tracks it is, from 1 */
	bool needs_name; /* the track is new, or its thread has a new name */
	__u64 end_ns; /* the one that was given, or later if the slices inside need that */
};

struct timeline;

struct timeline *timeline_new(void);
struct timeline_place timeline_add(struct timeline *timeline, struct timeline_owner key,
				   const char *comm, __u64 start_ns, __u64 end_ns);
void timeline_free(struct timeline *timeline);
DEFINE_CLEANUP(struct timeline *, timeline_free)

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * While any system call is traced, every system call of every process takes a slower path through
 * the kernel. No task is exempt, so a calibration target would have nothing to be compared with.
 * Instead, samples on every CPU show how much time that path takes. Nothing is logged.
 */
#pragma once

#include "method/sample/pauses.h"

enum path_part {
	PATH_COMMON, /* any tracer of system calls causes it */
	PATH_FILTER, /* that too: it tells whether the call is one that has a program */
	PATH_CROWDED, /* only several tracers on one tracepoint cause it */
	PATH_BEYOND, /* the path leads there, but the time is not the path's */
	PATH_PARTS,
};

struct path_time {
	double whole_ns;
	double crowded_ns; /* the part of it that is PATH_CROWDED */
};

/* One of the kernel's functions that matter here. */
struct path_code {
	__u64 start;
	__u64 end;
	enum path_part part;
};

/* All zeroes is one that has not been opened. */
struct slow_path {
	struct rings *rings; /* NULL unless it is open */
	char *why_not; /* it could not be opened, with the remedy; owned */
	VEC(struct path_code) code; /* ascending */
	struct pauses pauses;
	__u64 period_ns;
	bool is_enabled;
	double totals_ns[PATH_PARTS];
};

/* Readies that many samples a second on each CPU, or sets `why_not`. Only the first call counts. */
void slow_path_open(struct slow_path *path, unsigned int rate);
/* These two need one that is open. */
void slow_path_enable(struct slow_path *path, bool enable);
/*
 * The time in the path, on all CPUs, since the last call and up to `end_ns` of CLOCK_MONOTONIC.
 * Call it at least every second.
 */
struct path_time slow_path_take(struct slow_path *path, __u64 end_ns);
void slow_path_clear(struct slow_path *path);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The time of which a budget is a share: the CPU time of the family, or else elapsed time.
 *
 * A burst needs the precision of thread clocks. Those slow a family that switches context often, so
 * such a family has them only around bursts, and process clocks in between.
 */
#pragma once

#include "method/uprobe/budget/process_clocks.h"
#include "method/uprobe/budget/thread_clocks.h"

struct scope;

enum work_source {
	WORK_ELAPSED,
	WORK_THREADS,
	WORK_PROCESSES,
};

/* All zeroes is one of elapsed time. */
struct work_clock {
	enum work_source source;
	/* As of the last read. */
	__u64 elapsed_ns; /* CLOCK_MONOTONIC */
	double work_ns; /* without `cost_ns` */
	double cost_ns; /* what the thread clocks have cost the family */
	double timed_ns; /* the part of `work_ns` that they have counted */
	__u64 switches; /* the context switches in that */

	struct scope *scope;
	struct thread_clocks threads;
	struct process_clocks processes;
	bool is_review_due; /* it has been sharpened since the last review */

	/* What the thread clocks have cost of late, and in how much elapsed time. Both fade. */
	double recent_cost_ns;
	double recent_ns;

	/*
	 * The two kinds of clock disagree about context switches, and about the time that a
	 * hypervisor takes. These fading sums of times in which both ran convert one into the
	 * other.
	 */
	double by_threads_ns;
	double by_processes_ns;
	double overlap_ns; /* by the thread clocks, since the process clocks were last read */

	__u64 forks; /* of the family, when last looked at */
	__u64 forked_ns; /* when that count last grew, or else the start */
	__u64 quiet_ns; /* process clocks will do once it has not grown for so long */
	bool has_all_processes; /* no fork has come since they were listed */
};

/* For a family, before its probes are attached. */
void work_clock_calibrate(struct work_clock *clock);
/* After an error, which is not logged, it is one of elapsed time. */
int work_clock_open(struct work_clock *clock, struct scope *scope);
/* Makes it precise until the next review, which may take tens of milliseconds. */
void work_clock_sharpen(struct work_clock *clock);

void work_clock_read(struct work_clock *clock);
/*
 * Right after a read, outside any burst: goes over to process clocks where that saves more than
 * `tolerated`, a share of the elapsed time.
 */
void work_clock_review(struct work_clock *clock, double tolerated);
/* The next read and review should come within so many nanoseconds. */
double work_clock_patience_ns(const struct work_clock *clock);
/* Warns that from here on it is one of elapsed time. */
void work_clock_give_up(struct work_clock *clock);
void work_clock_clear(struct work_clock *clock);

static inline bool work_clock_is_cpu_time(const struct work_clock *clock)
{
	return clock->source != WORK_ELAPSED;
}

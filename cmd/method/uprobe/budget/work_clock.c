// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/budget/work_clock.h"

#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/uprobe/attach/scope.h"

/* About what it costs to open and close a thread's clock for each burst, as a share of a CPU. */
#define REOPENING_LOAD 1e-4
#define RECENT_FADE 0.7
#define OVERLAP_FADE 0.95
/*
 * The two kinds of clock are taken to have agreed for so long, since either may be a tick behind.
 */
#define PRESUMED_OVERLAP_NS (50.0 * NS_PER_MS)
#define MIN_QUIET_NS (20 * NS_PER_MS)
#define MAX_QUIET_NS (10 * NS_PER_S)

#define REVIEW_PERIOD_NS (1.0 * NS_PER_S)
/* A burst keeps a thread running for longer than usual, so its process clock is further behind. */
#define RECOVERY_NS (4.0 * NS_PER_MS)
/* Process clocks lose track of a process that ends, for the time since they were last read. */
#define PROCESS_PERIOD_NS (250.0 * NS_PER_MS)

void work_clock_calibrate(struct work_clock *clock)
{
	thread_clocks_calibrate(&clock->threads);
	log_debug("a thread's clock adds %.0f ns to a context switch", clock->threads.switch_ns);
}

static int open_threads(struct work_clock *clock, struct pids *threads)
{
	int err = thread_clocks_open(&clock->threads, threads);

	vec_free(threads);
	if (err)
		work_clock_clear(clock);
	else
		clock->source = WORK_THREADS;
	return err;
}

int work_clock_open(struct work_clock *clock, struct scope *scope)
{
	struct pids threads = {};

	clock->scope = scope;
	clock->forked_ns = clock->elapsed_ns = clock_now_ns();
	clock->by_threads_ns = clock->by_processes_ns = PRESUMED_OVERLAP_NS;
	clock->quiet_ns = MIN_QUIET_NS;
	scope_list_threads(scope, &threads);
	return threads.count ? open_threads(clock, &threads) : 0;
}

/* Returns the CPU time of those that are new. */
static double list_processes(struct work_clock *clock)
{
	struct pids pids = {};
	double used_ns;

	scope_list_processes(clock->scope, &pids);
	used_ns = process_clocks_add(&clock->processes, &pids);
	vec_free(&pids);
	clock->has_all_processes = true;
	return used_ns;
}

/* A family that forks again after a lull must be quiet for longer the next time. */
static bool notice_forks(struct work_clock *clock)
{
	__u64 forks = scope_forks(clock->scope);
	__u64 lull_ns = clock->elapsed_ns - clock->forked_ns;

	if (forks == clock->forks)
		return false;
	clock->forks = forks;
	if (lull_ns > MAX_QUIET_NS)
		clock->quiet_ns = MIN_QUIET_NS;
	else if (lull_ns >= clock->quiet_ns)
		clock->quiet_ns = MIN(4 * clock->quiet_ns, MAX_QUIET_NS);
	clock->forked_ns = clock->elapsed_ns;
	clock->has_all_processes = false;
	return true;
}

void work_clock_give_up(struct work_clock *clock)
{
	log_warn(
		"the target's CPU time can no longer be counted, so the budget is a share of one CPU");
	work_clock_clear(clock);
}

/* By the process clocks, since they were last read. */
static void add_work(struct work_clock *clock, double used_ns)
{
	clock->work_ns += used_ns * clock->by_threads_ns / clock->by_processes_ns;
}

void work_clock_sharpen(struct work_clock *clock)
{
	struct pids threads = {};

	clock->is_review_due = true;
	if (clock->source != WORK_PROCESSES)
		return;
	process_clocks_list_threads(&clock->processes, &threads);
	if (open_threads(clock, &threads)) {
		work_clock_give_up(clock);
		return;
	}
	/* The machine's first such event waits for an RCU grace period, and the family goes on. */
	thread_clocks_advance(&clock->threads);
	clock->elapsed_ns = clock_now_ns();
	add_work(clock, process_clocks_advance(&clock->processes, clock->elapsed_ns));
}

static void read_threads(struct work_clock *clock)
{
	struct thread_times times = thread_clocks_advance(&clock->threads);
	double cost_ns =
		fmin((double)times.switches * clock->threads.switch_ns, (double)times.cpu_ns / 2);

	clock->work_ns += (double)times.cpu_ns - cost_ns;
	clock->timed_ns += (double)times.cpu_ns - cost_ns;
	clock->switches += times.switches;
	clock->cost_ns += cost_ns;
	clock->recent_cost_ns += cost_ns;
	clock->overlap_ns += (double)times.cpu_ns;
}

/* A family that forks needs thread clocks, which its children inherit. */
static void read_processes(struct work_clock *clock)
{
	add_work(clock, process_clocks_advance(&clock->processes, clock->elapsed_ns));
	if (!notice_forks(clock))
		return;
	add_work(clock, list_processes(clock));
	work_clock_sharpen(clock);
}

void work_clock_read(struct work_clock *clock)
{
	__u64 before_ns = clock->elapsed_ns;

	if (clock->source == WORK_THREADS)
		read_threads(clock);
	clock->elapsed_ns = clock_now_ns();
	if (clock->source == WORK_THREADS)
		clock->recent_ns += (double)(clock->elapsed_ns - before_ns);
	else if (clock->source == WORK_PROCESSES)
		read_processes(clock);
	else
		clock->work_ns += (double)(clock->elapsed_ns - before_ns);
}

static bool are_threads_costly(struct work_clock *clock, double tolerated)
{
	double load = tolerated + REOPENING_LOAD * (double)clock->threads.events.count;
	bool is_costly = clock->recent_cost_ns > load * clock->recent_ns;

	clock->recent_cost_ns *= RECENT_FADE;
	clock->recent_ns *= RECENT_FADE;
	return is_costly;
}

void work_clock_review(struct work_clock *clock, double tolerated)
{
	double used_ns;

	clock->is_review_due = false;
	if (clock->source != WORK_THREADS)
		return;
	notice_forks(clock);
	if (!are_threads_costly(clock, tolerated) ||
	    clock->elapsed_ns < clock->forked_ns + clock->quiet_ns)
		return;
	used_ns = process_clocks_advance(&clock->processes, clock->elapsed_ns);
	if (clock->has_all_processes) {
		clock->by_threads_ns = OVERLAP_FADE * clock->by_threads_ns + clock->overlap_ns;
		clock->by_processes_ns = OVERLAP_FADE * clock->by_processes_ns + used_ns;
	} else {
		list_processes(clock);
		/* Listing takes a while, and the family has gone on. */
		work_clock_read(clock);
		process_clocks_advance(&clock->processes, clock->elapsed_ns);
	}
	clock->overlap_ns = 0;
	thread_clocks_close(&clock->threads);
	clock->source = WORK_PROCESSES;
}

double work_clock_patience_ns(const struct work_clock *clock)
{
	/* The wait doubles from one review to the next. */
	double wait_ns = (double)(clock->quiet_ns + clock->elapsed_ns - clock->forked_ns);

	if (clock->source == WORK_ELAPSED)
		return INFINITY;
	if (clock->is_review_due)
		return RECOVERY_NS;
	return fmin(wait_ns, clock->source == WORK_THREADS ? REVIEW_PERIOD_NS : PROCESS_PERIOD_NS);
}

void work_clock_clear(struct work_clock *clock)
{
	thread_clocks_close(&clock->threads);
	process_clocks_clear(&clock->processes);
	clock->source = WORK_ELAPSED;
}

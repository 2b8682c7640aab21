// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/budget/thread_clocks.h"

#include <errno.h>
#include <math.h>
#include <semaphore.h>

#include "base/clock.h"
#include "base/thread.h"
#include "host/cpus.h"
#include "method/baseline.h"
#include "perf/counters.h"
#include "result/snapshot.h"

#define ROUNDS 8
#define TRIALS 3
#define TURNS_A_TRIAL 12
/* No machine is faster, so a lower figure is noise. */
#define MIN_SWITCH_NS 150

/* It counts context switches, and runs for just as long as its thread does. */
static const struct perf_event_attr switch_event = {
	.size = sizeof(switch_event),
	.type = PERF_TYPE_SOFTWARE,
	.config = PERF_COUNT_SW_CONTEXT_SWITCHES,
	.read_format = PERF_FORMAT_TOTAL_TIME_RUNNING,
	.inherit = 1,
};

/* Two threads on one CPU wake each other by turns. One of them has an event in half the turns. */
struct trials {
	sem_t there;
	sem_t back;
	clockid_t partner; /* the CPU time of the other */
	double turn_ns[ROUNDS];
	double added_ns[ROUNDS];
};

static void await_turn(sem_t *turn)
{
	while (sem_wait(turn) && errno == EINTR)
		;
}

/* In the CPU time of both, which leaves out whatever else runs. */
static double time_turn(struct trials *trials)
{
	double min_ns = INFINITY;

	for (int trial = 0; trial < TRIALS; trial++) {
		__u64 ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + clock_read_ns(trials->partner);

		for (int turn = 0; turn < TURNS_A_TRIAL; turn++) {
			sem_post(&trials->there);
			await_turn(&trials->back);
		}
		ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + clock_read_ns(trials->partner) - ns;
		min_ns = fmin(min_ns, (double)ns / TURNS_A_TRIAL);
	}
	return min_ns;
}

static void *run_trials(void *context)
{
	struct trials *trials = context;

	for (int round = 0; round < ROUNDS; round++) {
		double without_ns = time_turn(trials);
		int fd = counter_open(&switch_event, 0, -1, -1);

		trials->turn_ns[round] = without_ns;
		trials->added_ns[round] = time_turn(trials) - without_ns;
		fd_close(&fd);
	}
	return NULL;
}

void thread_clocks_calibrate(struct thread_clocks *self)
{
	struct affinity allowed = affinity_get();
	struct trials trials = {};
	pthread_t thread;

	sem_init(&trials.there, 0, 0);
	sem_init(&trials.back, 0, 0);
	pthread_getcpuclockid(pthread_self(), &trials.partner);
	affinity_pin(sched_getcpu());
	if (!thread_start(&thread, run_trials, &trials)) {
		for (int turn = 0; turn < 2 * ROUNDS * TRIALS * TURNS_A_TRIAL; turn++) {
			await_turn(&trials.there);
			sem_post(&trials.back);
		}
		pthread_join(thread, NULL);
	}
	affinity_set(&allowed);
	self->turn_ns = baseline_of(trials.turn_ns, ROUNDS).per_run;
	self->switch_ns = fmax(baseline_of(trials.added_ns, ROUNDS).per_run, MIN_SWITCH_NS);
}

int thread_clocks_open(struct thread_clocks *self, const struct pids *threads)
{
	vec_for(tid, threads) {
		int fd = counter_open(&switch_event, *tid, -1, -1);

		if (fd >= 0) {
			*vec_push(&self->events) = fd;
		} else if (fd != -ESRCH) {
			thread_clocks_close(self);
			return fd;
		}
	}
	return 0;
}

struct thread_times thread_clocks_advance(struct thread_clocks *self)
{
	struct thread_times before = self->total;

	self->total = (struct thread_times){};
	vec_for(fd, &self->events) {
		struct thread_times times;

		if (read(*fd, &times, sizeof(times)) != sizeof(times))
			continue;
		self->total.switches += times.switches;
		self->total.cpu_ns += times.cpu_ns;
	}
	return (struct thread_times){ growth(before.switches, self->total.switches),
				      growth(before.cpu_ns, self->total.cpu_ns) };
}

void thread_clocks_close(struct thread_clocks *self)
{
	vec_for(fd, &self->events)
		close(*fd);
	vec_free(&self->events);
	self->total = (struct thread_times){};
}

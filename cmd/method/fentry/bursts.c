// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Programs for which even counting costs too much: their probes come off, and return for bursts. */
#include <math.h>
#include <sys/param.h>

#include "base/ticker.h"
#include "method/fentry/governor.h"

#define SHORTEST_BURST_NS (1.0 * NS_PER_MS)
#define LONGEST_BURST_NS (100.0 * NS_PER_MS)
#define CHEAPEST_BURST_NS (1.0 * NS_PER_MS)
/* The runs that are open at the end of a burst are waited for, twice as long each time. */
#define FIRST_CLOSING_NS (50 * NS_PER_US)
#define LAST_CLOSING_NS (50 * NS_PER_MS)

void bursts_skip_to(struct fentry_func *func, __u64 now_ns)
{
	extrapolation_skip(&func->ration.extrapolation,
			   (double)growth(func->ration.unseen_since_ns, now_ns));
	func->ration.unseen_since_ns = MAX(func->ration.unseen_since_ns, now_ns);
}

static void set_active(const struct fentry_group *group, struct fentry_func *first, bool active)
{
	for_each_func(func, group, first) fentry_set_active(&group->arrays, func->site, active);
}

static void take_off(const struct fentry_group *group, struct fentry_func *first)
{
	set_active(group, first, false);
	fentry_program_detach(group, first);
	for_each_func(func, group, first) fentry_forget_open_runs(&group->arrays, func->site);
}

bool bursts_put_on(const struct fentry_group *group, struct fentry_func *first)
{
	int err = 0;

	for_each_func(func, group, first)
	{
		err = func->error ? 0 : fentry_func_attach(group, func);
		if (err)
			break;
	}
	first->ration.refused = err;
	if (err)
		take_off(group, first);
	return !err;
}

void bursts_begin(const struct fentry_group *group, struct fentry_func *first)
{
	take_off(group, first);
	for_each_func(func, group, first)
	{
		struct burst_count lead = burst_in_elapsed_time(func->ration.rate * RATE_FADE_NS,
								RATE_FADE_NS, 0, false);

		extrapolation_begin(&func->ration.extrapolation, &lead);
		func->ration.unseen_since_ns = clock_now_ns();
	}
}

void bursts_end(const struct fentry_group *group, struct fentry_func *first)
{
	for_each_func(func, group, first)
	{
		bursts_skip_to(func, clock_now_ns());
		extrapolation_end(&func->ration.extrapolation);
	}
	set_active(group, first, true);
}

struct program bursts_next(const struct fentry *fentry)
{
	struct program next = {};

	fentry_for_each(fentry, group, func)
	{
		if (is_governed(*group, func) && func->ration.level.in_bursts &&
		    (!next.first || func->ration.burst_ns < next.first->ration.burst_ns))
			next = (struct program){ *group, func };
	}
	return next;
}

static void schedule_burst(struct fentry_governor *governor)
{
	governor_settle(governor);
	governor->burst_due_ns =
		governor->settled_ns +
		(__u64)account_next_gap(&governor->account,
					governor->account.spent_ns - governor->spent_before_ns);
	governor->first = NULL;
}

/* Loading the probes is dear, so the burst is made to cost about as much again. */
void bursts_open(struct fentry *fentry, struct program program)
{
	struct fentry_governor *governor = &fentry->governor;
	double load = 0;
	double allowance_ns;

	governor->spent_before_ns = governor->account.spent_ns;
	program.first->ration.burst_ns = clock_now_ns();
	if (!bursts_put_on(program.group, program.first)) {
		schedule_burst(governor);
		return;
	}
	governor_settle(governor);
	allowance_ns = fmax((governor->account.spent_ns - governor->spent_before_ns) / 2,
			    CHEAPEST_BURST_NS);
	governor->group = program.group;
	governor->first = program.first;
	governor->closing_ns = 0;
	for_each_func(func, program.group, program.first)
	{
		load += func->ration.rate * governor_run_ns(program.group, func);
		bursts_skip_to(func, clock_now_ns());
	}
	governor->opened_ns = clock_now_ns();
	set_active(program.group, program.first, true);
	ticker_once(governor->timer_fd,
		    (__u64)fmin(fmax(allowance_ns * (1 + load) / load, SHORTEST_BURST_NS),
				LONGEST_BURST_NS));
}

/* The CPU with the most runs of the program, and its share of them. */
static __u32 busiest_cpu(const struct fentry_group *group, const struct fentry_func *first,
			 double *share)
{
	__u64 most = 0;
	__u64 all = 0;
	__u32 busiest = 0;

	for (__u32 cpu = 0; cpu < group->arrays.kernel->settings.cpu_limit; cpu++) {
		const struct fentry_state *state =
			fentry_state_at(&group->arrays, first->site, cpu);
		__u64 *before = &first->ration.cpu_runs[cpu];
		__u64 runs = state ? growth(*before, state->run_cnt) : 0;

		*before += runs;
		all += runs;
		busiest = runs > most ? cpu : busiest;
		most = MAX(most, runs);
	}
	*share = all ? (double)most / (double)all : 1;
	return busiest;
}

static void take_counts(struct fentry *fentry)
{
	struct fentry_governor *governor = &fentry->governor;
	double paid_ns = governor->unpaid_ns;
	struct burst_count count;
	double elapsed_ns, share;
	__u32 cpu;

	set_active(governor->group, governor->first, false);
	elapsed_ns = (double)(clock_now_ns() - governor->opened_ns);
	sparse_states_fetch(&fentry->sparse);
	cpu = busiest_cpu(governor->group, governor->first, &share);
	for_each_func(func, governor->group, governor->first) func->ration.rate =
		governor_take_runs(fentry, governor->group, func);
	count = burst_in_elapsed_time(0, elapsed_ns, share * (governor->unpaid_ns - paid_ns),
				      cpu_is_saturated(&governor->saturation, cpu));
	for_each_func(func, governor->group, governor->first)
	{
		count.runs = func->ration.rate;
		if (!governor->is_ending || !func->ration.extrapolation.pooled)
			extrapolation_add(&func->ration.extrapolation, &count);
		func->ration.rate = burst_rate(&count);
		func->ration.unseen_since_ns = governor->opened_ns + (__u64)elapsed_ns;
	}
}

/* Runs that are cut off would be the long ones, so those that are open get time to end. */
void bursts_close(struct fentry *fentry, bool hurry)
{
	struct fentry_governor *governor = &fentry->governor;
	bool is_open = false;

	if (!governor->closing_ns)
		take_counts(fentry);
	governor->closing_ns = MAX(2 * governor->closing_ns, FIRST_CLOSING_NS);
	for_each_func(func, governor->group, governor->first) is_open |=
		fentry_has_open_runs(&governor->group->arrays, func->site);
	if (is_open && !hurry && governor->closing_ns <= LAST_CLOSING_NS) {
		ticker_once(governor->timer_fd, governor->closing_ns);
		return;
	}
	take_off(governor->group, governor->first);
	schedule_burst(governor);
}

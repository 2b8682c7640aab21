// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * `budget` for BPF programs. A program that costs too much has fewer of its runs measured, which
 * keeps its count exact. If counting alone costs too much, its probes come off and return for
 * bursts. The probes cannot afford to raise an alarm, so their counts are looked at on a timer.
 */
#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "base/waits.h"
#include "method/fentry/state.h"

/* Shares of the budget. */
#define PROBES_SHARE 0.7
#define LOOKING_SHARE 0.1
/* Going to sleep and waking up again, which no clock of the look itself shows. */
#define WAKE_UP_NS (30.0 * NS_PER_US)
#define SHORTEST_PERIOD_NS (5.0 * NS_PER_MS)
#define LONGEST_PERIOD_NS (1.0 * NS_PER_S)
#define RATE_FADE_NS (250.0 * NS_PER_MS)
#define RISE_PERIOD_NS NS_PER_S
#define SHORTEST_BURST_NS (1.0 * NS_PER_MS)
#define LONGEST_BURST_NS (100.0 * NS_PER_MS)
#define CHEAPEST_BURST_NS (1.0 * NS_PER_MS)
/* The runs that are open at the end of a burst are waited for, twice as long each time. */
#define FIRST_CLOSING_NS (50 * NS_PER_US)
#define LAST_CLOSING_NS (50 * NS_PER_MS)

#define for_each_func(func, group, first)                                                 \
	for (struct fentry_func *func = (first), *end = fentry_program_end(group, first); \
	     (func) < end; (func)++)

static const struct fentry_price *price_of(const struct fentry_group *group)
{
	return &group->arrays.kernel->price;
}

static double run_ns(const struct fentry_group *group, const struct fentry_func *func)
{
	return price_of(group)->counting_ns +
	       price_of(group)->measuring_ns / func->ration.level.every;
}

/* Returns the runs since the last call, and pays for them. */
static double take_runs(struct fentry *fentry, const struct fentry_group *group,
			struct fentry_func *func)
{
	__u64 runs = fentry_run_count(group, func);
	double more = (double)growth(func->ration.runs, runs);

	func->ration.runs = runs;
	fentry->governor.unpaid_ns += more * run_ns(group, func);
	return more;
}

static void settle_account(struct fentry_governor *governor)
{
	__u64 now_ns = clock_now_ns();

	account_advance(&governor->account, (double)(now_ns - governor->settled_ns), 0,
			governor->unpaid_ns);
	governor->settled_ns = now_ns;
	governor->unpaid_ns = 0;
}

static void skip_to(struct fentry_func *func, __u64 now_ns)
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

/* Returns whether all its probes are on. They do not count yet. */
static bool put_on(const struct fentry_group *group, struct fentry_func *first)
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

static void begin_bursts(const struct fentry_group *group, struct fentry_func *first)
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

static void end_bursts(const struct fentry_group *group, struct fentry_func *first)
{
	for_each_func(func, group, first)
	{
		skip_to(func, clock_now_ns());
		extrapolation_end(&func->ration.extrapolation);
	}
	set_active(group, first, true);
}

/* What has been measured so far is weighed first, at the level that it was measured at. */
static void set_level(struct fentry *fentry, struct fentry_group *group, struct fentry_func *first,
		      struct level level)
{
	AUTO(snapshot_clear) struct snapshot unused = {};
	bool was_in_bursts = first->ration.level.in_bursts;

	if (was_in_bursts && !level.in_bursts && !put_on(group, first))
		return;
	log_debug("%s now has one run in %u measured%s", first->target->name, level.every,
		  level.in_bursts ? ", in bursts" : "");
	if (level.in_bursts && !was_in_bursts) {
		begin_bursts(group, first);
		fentry->governor.burst_due_ns = 0;
	}
	for_each_func(func, group, first)
	{
		take_runs(fentry, group, func);
		func->ration.is_weighted = true;
	}
	fentry_add_program_series(fentry, group, first, &unused);
	for_each_func(func, group, first)
	{
		func->ration.level = level;
		fentry_set_every(&group->arrays, func->site, level.every);
	}
	if (was_in_bursts && !level.in_bursts)
		end_bursts(group, first);
}

struct program {
	struct fentry_group *group;
	struct fentry_func *first;
};

static struct claim claim_of(struct fentry *fentry, struct program program, double passed_ns)
{
	const struct fentry_price *price = price_of(program.group);
	double fade = exp(-passed_ns / RATE_FADE_NS);
	double rate = 0;

	for_each_func(func, program.group, program.first)
	{
		struct fentry_ration *ration = &func->ration;

		if (!ration->level.in_bursts)
			ration->rate =
				fade * ration->rate +
				(1 - fade) * take_runs(fentry, program.group, func) / passed_ns;
		rate += ration->rate;
	}
	return (struct claim){ rate * price->counting_ns, rate * price->measuring_ns,
			       program.first->ration.level, NULL };
}

static bool is_governed(const struct fentry_group *group, const struct fentry_func *func)
{
	return group->started && func->tracked && !func->tracked->gone;
}

static void divide_budget(struct fentry *fentry)
{
	struct fentry_governor *governor = &fentry->governor;
	__u64 now_ns = clock_now_ns();
	bool may_rise = now_ns - governor->changed_ns > RISE_PERIOD_NS;
	VEC(struct program) programs = {};
	VEC(struct claim) claims = {};

	sparse_states_fetch(&fentry->sparse);
	fentry_for_each(fentry, group, func)
	{
		if (is_governed(*group, func))
			*vec_push(&programs) = (struct program){ *group, func };
	}
	vec_for(program, &programs) {
		struct claim *claim = vec_push(&claims);

		*claim =
			claim_of(fentry, *program, fmax((double)(now_ns - governor->looked_ns), 1));
		claim->owner = program;
	}
	governor->looked_ns = now_ns;
	shares_divide(claims.items, claims.count, PROBES_SHARE * account_limit(&governor->account),
		      fentry->method.config->every, may_rise);
	vec_for(claim, &claims) {
		const struct program *program = claim->owner;
		struct level old = program->first->ration.level;

		if (old.every == claim->level.every && old.in_bursts == claim->level.in_bursts)
			continue;
		set_level(fentry, program->group, program->first, claim->level);
		governor->changed_ns = now_ns;
	}
	vec_free(&claims);
	vec_free(&programs);
}

/* Of those in bursts, the one whose last is longest ago; or none. */
static struct program next_in_turn(const struct fentry *fentry)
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
	settle_account(governor);
	governor->burst_due_ns =
		governor->settled_ns +
		(__u64)account_next_gap(&governor->account,
					governor->account.spent_ns - governor->spent_before_ns);
	governor->first = NULL;
}

/* Loading the probes is dear, so the burst is made to cost about as much again. */
static void open_burst(struct fentry *fentry, struct program program)
{
	struct fentry_governor *governor = &fentry->governor;
	double load = 0;
	double allowance_ns;

	governor->spent_before_ns = governor->account.spent_ns;
	program.first->ration.burst_ns = clock_now_ns();
	if (!put_on(program.group, program.first)) {
		schedule_burst(governor);
		return;
	}
	settle_account(governor);
	allowance_ns = fmax((governor->account.spent_ns - governor->spent_before_ns) / 2,
			    CHEAPEST_BURST_NS);
	governor->group = program.group;
	governor->first = program.first;
	governor->closing_ns = 0;
	for_each_func(func, program.group, program.first)
	{
		load += func->ration.rate * run_ns(program.group, func);
		skip_to(func, clock_now_ns());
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
		take_runs(fentry, governor->group, func);
	count = burst_in_elapsed_time(0, elapsed_ns, share * (governor->unpaid_ns - paid_ns),
				      cpu_is_saturated(&governor->saturation, cpu));
	for_each_func(func, governor->group, governor->first)
	{
		count.runs = func->ration.rate;
		extrapolation_add(&func->ration.extrapolation, &count);
		func->ration.rate = burst_rate(&count);
		func->ration.unseen_since_ns = governor->opened_ns + (__u64)elapsed_ns;
	}
}

/* Runs that are cut off would be the long ones, so those that are open get time to end. */
static void close_burst(struct fentry *fentry, bool hurry)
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

/* Looking is paid for too, so the period follows what a whole wake-up has cost. */
static void look(struct fentry *fentry)
{
	struct fentry_governor *governor = &fentry->governor;
	__u64 start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	__u64 changed_ns = governor->changed_ns;
	double cost_ns;

	divide_budget(fentry);
	settle_account(governor);
	cost_ns = (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) + WAKE_UP_NS;
	if (governor->changed_ns == changed_ns)
		governor->period_ns = (__u64)fmin(
			fmax(cost_ns / (LOOKING_SHARE * account_limit(&governor->account)),
			     SHORTEST_PERIOD_NS),
			LONGEST_PERIOD_NS);
}

static void await_next(struct fentry *fentry)
{
	struct fentry_governor *governor = &fentry->governor;
	__u64 due_ns = governor->looked_ns + governor->period_ns;

	if (next_in_turn(fentry).first)
		due_ns = MIN(due_ns, governor->burst_due_ns);
	ticker_once(governor->timer_fd, growth(clock_now_ns(), due_ns));
}

bool fentry_govern(struct fentry *fentry)
{
	struct fentry_governor *governor = &fentry->governor;
	struct program next;

	if (!governor->account.is_open || !ticker_clear(governor->timer_fd))
		return governor->first;
	if (governor->first) {
		close_burst(fentry, false);
	} else {
		look(fentry);
		next = next_in_turn(fentry);
		if (next.first && clock_now_ns() >= governor->burst_due_ns)
			open_burst(fentry, next);
	}
	if (!governor->first)
		await_next(fentry);
	return governor->first;
}

void fentry_governor_pause(struct fentry *fentry)
{
	struct fentry_governor *governor = &fentry->governor;

	if (!governor->account.is_open)
		return;
	if (governor->first)
		close_burst(fentry, true);
	look(fentry);
	fentry_for_each(fentry, group, func)
	{
		if (func->ration.level.in_bursts && func->tracked && !func->tracked->gone) {
			for_each_func(member, *group, func) skip_to(member, clock_now_ns());
		}
	}
	await_next(fentry);
}

int fentry_governor_open(struct fentry *fentry)
{
	fentry->governor.timer_fd = ticker_open(0);
	if (fentry->governor.timer_fd < 0 ||
	    waits_add(fentry->method.fd, fentry->governor.timer_fd))
		return log_err(-errno, "cannot set a timer for the budget: %m");
	return 0;
}

void fentry_governor_start(struct fentry *fentry)
{
	struct fentry_governor *governor = &fentry->governor;

	if (governor->account.is_open)
		return;
	cpu_is_saturated(&governor->saturation, 0);
	account_open(&governor->account, fentry->method.config->budget);
	governor->settled_ns = governor->looked_ns = clock_now_ns();
	governor->period_ns = (__u64)SHORTEST_PERIOD_NS;
	await_next(fentry);
}

void fentry_governor_clear(struct fentry_governor *governor)
{
	account_close(&governor->account);
	saturation_clear(&governor->saturation);
	fd_close(&governor->timer_fd);
}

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
#include "method/fentry/governor.h"

/* Shares of the budget. */
#define PROBES_SHARE 0.7
#define LOOKING_SHARE 0.1
/* Going to sleep and waking up again, which no clock of the look itself shows. */
#define WAKE_UP_NS (30.0 * NS_PER_US)
#define SHORTEST_PERIOD_NS (5.0 * NS_PER_MS)
#define LONGEST_PERIOD_NS (1.0 * NS_PER_S)
#define RISE_PERIOD_NS NS_PER_S
static const struct fentry_price *price_of(const struct fentry_group *group)
{
	return &group->arrays.kernel->price;
}

double governor_run_ns(const struct fentry_group *group, const struct fentry_func *func)
{
	return price_of(group)->counting_ns +
	       price_of(group)->measuring_ns / func->ration.level.every;
}

double governor_take_runs(struct fentry *fentry, const struct fentry_group *group,
			  struct fentry_func *func)
{
	__u64 runs = fentry_run_count(group, func);
	double more = (double)growth(func->ration.runs, runs);

	func->ration.runs = runs;
	fentry->governor.unpaid_ns += more * governor_run_ns(group, func);
	return more;
}

void governor_settle(struct fentry_governor *governor)
{
	__u64 now_ns = clock_now_ns();

	account_advance(&governor->account, (double)(now_ns - governor->settled_ns), 0,
			governor->unpaid_ns);
	governor->settled_ns = now_ns;
	governor->unpaid_ns = 0;
}

/* What has been measured so far is weighed first, at the level that it was measured at. */
static void set_level(struct fentry *fentry, struct fentry_group *group, struct fentry_func *first,
		      struct level level)
{
	AUTO(snapshot_clear) struct snapshot unused = {};
	bool was_in_bursts = first->ration.level.in_bursts;

	if (was_in_bursts && !level.in_bursts && !bursts_put_on(group, first))
		return;
	log_debug("%s now has one run in %u measured%s", first->target->name, level.every,
		  level.in_bursts ? ", in bursts" : "");
	if (level.in_bursts && !was_in_bursts) {
		bursts_begin(group, first);
		fentry->governor.burst_due_ns = 0;
	}
	for_each_func(func, group, first)
	{
		governor_take_runs(fentry, group, func);
		func->ration.is_weighted = true;
	}
	fentry_add_program_series(fentry, group, first, &unused);
	for_each_func(func, group, first)
	{
		func->ration.level = level;
		fentry_set_every(&group->arrays, func->site, level.every);
	}
	if (was_in_bursts && !level.in_bursts)
		bursts_end(group, first);
}

static struct claim claim_of(struct fentry *fentry, struct program program, double passed_ns)
{
	const struct fentry_price *price = price_of(program.group);
	double fade = exp(-passed_ns / RATE_FADE_NS);
	double rate = 0;

	for_each_func(func, program.group, program.first)
	{
		struct fentry_ration *ration = &func->ration;

		if (!ration->level.in_bursts)
			ration->rate = fade * ration->rate +
				       (1 - fade) *
					       governor_take_runs(fentry, program.group, func) /
					       passed_ns;
		rate += ration->rate;
	}
	return (struct claim){ rate * price->counting_ns, rate * price->measuring_ns,
			       program.first->ration.level, NULL };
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

/* Looking is paid for too, so the period follows what a whole wake-up has cost. */
static void look(struct fentry *fentry)
{
	struct fentry_governor *governor = &fentry->governor;
	__u64 start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	__u64 changed_ns = governor->changed_ns;
	double cost_ns;

	divide_budget(fentry);
	governor_settle(governor);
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

	if (bursts_next(fentry).first)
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
		bursts_close(fentry, false);
	} else {
		look(fentry);
		next = bursts_next(fentry);
		if (next.first && clock_now_ns() >= governor->burst_due_ns)
			bursts_open(fentry, next);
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
		bursts_close(fentry, true);
	look(fentry);
	fentry_for_each(fentry, group, func)
	{
		if (func->ration.level.in_bursts && func->tracked && !func->tracked->gone) {
			for_each_func(member, *group, func) bursts_skip_to(member, clock_now_ns());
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

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Keeps the probes to the budget. A unit that costs too much has fewer of its runs measured, which
 * keeps its count exact. If counting alone costs too much, its probes come off and return for
 * bursts. The probes cannot afford to raise an alarm, so their counts are looked at on a timer.
 */
#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "base/waits.h"
#include "method/throttle/bursts.h"

/* Shares of the budget. */
#define PROBES_SHARE 0.7
#define LOOKING_SHARE 0.1
/* Going to sleep and waking up again, which no clock of the look itself shows. */
#define WAKE_UP_NS (30.0 * NS_PER_US)
#define MIN_PERIOD_NS (5.0 * NS_PER_MS)
#define MAX_PERIOD_NS (1.0 * NS_PER_S)
#define RISE_PERIOD_NS NS_PER_S

/* What has been measured so far is weighed first, at the level that it was measured at. */
static void set_level(struct throttler *self, struct throttle *first, struct throttle_level level)
{
	bool was_in_bursts = first->level.in_bursts;

	if (was_in_bursts && !level.in_bursts && !bursts_put_on(self, first))
		return;
	log_debug("%s now has one run in %u measured%s", first->name, level.every,
		  level.in_bursts ? ", in bursts" : "");
	if (level.in_bursts && !was_in_bursts) {
		bursts_begin(self, first);
		self->burst_due_ns = 0;
	}
	for_each_throttle(throttle, self, first)
	{
		throttler_take_runs(self, throttle);
		throttle->is_weighted = true;
	}
	self->ops->weigh(self->method, first);
	for_each_throttle(throttle, self, first)
	{
		throttle->level = level;
		self->ops->set_every(throttle, level.every);
	}
	if (was_in_bursts && !level.in_bursts)
		bursts_end(self, first);
}

static struct claim claim_of(struct throttler *self, struct throttle *first, double passed_ns)
{
	double fade = exp(-passed_ns / RATE_FADE_NS);
	double rate = 0;

	for_each_throttle(throttle, self, first)
	{
		if (!throttle->level.in_bursts)
			throttle->rate =
				fade * throttle->rate +
				(1 - fade) * throttler_take_runs(self, throttle) / passed_ns;
		rate += throttle->rate;
	}
	return (struct claim){ rate * first->price->counting_ns, rate * first->price->measuring_ns,
			       first->level, first };
}

static void divide_budget(struct throttler *self)
{
	__u64 now_ns = clock_now_ns();
	bool may_rise = now_ns - self->changed_ns > RISE_PERIOD_NS;
	VEC(struct claim) claims = {};
	struct throttles units = {};

	throttler_refresh(self);
	self->ops->list(self->method, &units);
	vec_for(unit, &units)
		*vec_push(&claims) =
			claim_of(self, *unit, fmax((double)(now_ns - self->looked_ns), 1));
	self->looked_ns = now_ns;
	shares_divide(claims.items, claims.count, PROBES_SHARE * account_limit(&self->account),
		      self->method->config->every, may_rise);
	vec_for(claim, &claims) {
		struct throttle *first = claim->owner;

		if (first->level.every == claim->level.every &&
		    first->level.in_bursts == claim->level.in_bursts)
			continue;
		set_level(self, first, claim->level);
		self->changed_ns = now_ns;
	}
	vec_free(&claims);
	vec_free(&units);
}

/* Looking is paid for too, so the period follows what a whole wake-up has cost. */
static void look(struct throttler *self)
{
	__u64 start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	__u64 changed_ns = self->changed_ns;
	double cost_ns;

	divide_budget(self);
	throttler_settle(self);
	cost_ns = (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) + WAKE_UP_NS;
	if (self->changed_ns == changed_ns)
		self->period_ns =
			(__u64)fmin(fmax(cost_ns / (LOOKING_SHARE * account_limit(&self->account)),
					 MIN_PERIOD_NS),
				    MAX_PERIOD_NS);
}

static void await_next(struct throttler *self)
{
	__u64 due_ns = self->looked_ns + self->period_ns;

	if (bursts_next(self))
		due_ns = MIN(due_ns, self->burst_due_ns);
	ticker_once(self->timer_fd, growth(clock_now_ns(), due_ns));
}

bool throttler_service(struct throttler *self)
{
	struct throttle *next;

	if (!self->account.is_open || !ticker_clear(self->timer_fd))
		return self->first;
	if (self->first) {
		bursts_close(self, false);
	} else {
		look(self);
		next = bursts_next(self);
		if (next && clock_now_ns() >= self->burst_due_ns)
			bursts_open(self, next);
	}
	if (!self->first)
		await_next(self);
	return self->first;
}

void throttler_pause(struct throttler *self)
{
	struct throttles units = {};

	if (!self->account.is_open)
		return;
	if (self->first)
		bursts_close(self, true);
	look(self);
	self->ops->list(self->method, &units);
	vec_for(unit, &units) {
		for_each_throttle(throttle, self, (*unit)->level.in_bursts ? *unit : NULL)
			bursts_skip_to(throttle, clock_now_ns());
	}
	vec_free(&units);
	await_next(self);
}

int throttler_open(struct throttler *self, struct method *method, const struct throttle_ops *ops,
		   __u32 cpu_limit)
{
	*self = (struct throttler){ method, ops, cpu_limit, .timer_fd = ticker_open(0) };
	if (self->timer_fd < 0 || waits_add(method->fd, self->timer_fd))
		return log_err(-errno, "cannot set a timer for the budget: %m");
	return 0;
}

void throttler_start(struct throttler *self)
{
	if (!self->method || self->account.is_open)
		return;
	cpu_is_saturated(&self->saturation, 0);
	account_open(&self->account, self->method->config->budget);
	self->settled_ns = self->looked_ns = clock_now_ns();
	self->period_ns = (__u64)MIN_PERIOD_NS;
	await_next(self);
}

void throttler_stop(struct throttler *self)
{
	self->is_ending = true;
	throttler_pause(self);
	account_close(&self->account);
}

void throttler_clear(struct throttler *self)
{
	if (!self->method)
		return;
	account_close(&self->account);
	saturation_clear(&self->saturation);
	fd_close(&self->timer_fd);
}

void throttle_weigh(struct throttle *throttle, struct series *series, int refused)
{
	__u64 runs;

	if (!throttle->is_weighted)
		return;
	runs = extrapolation_read(&throttle->extrapolation, series->run_cnt, &series->estimate);
	weights_add(&throttle->weights, series, runs, throttle->level.every == 1);
	memset(series->lost, 0, sizeof(series->lost));
	vec_for(reading, &series->readings) {
		tally_clear(&reading->tally);
		memset(reading->lost, 0, sizeof(reading->lost));
	}
	for_each_dimension(by)
		slices_clear(&series->by[by]);
	weights_put(&throttle->weights, series);
	series->run_cnt = runs;
	if (refused && refused != -ENOENT)
		series->estimate.unknown =
			"its probes came off for the budget, and the kernel has refused to put them back";
}

void throttle_clear(struct throttle *throttle)
{
	free(throttle->cpu_runs);
	weights_clear(&throttle->weights);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Units for which even counting costs too much: their probes come off, and return for bursts. */
#include <math.h>
#include <sys/param.h>

#include "base/ticker.h"
#include "method/throttle/bursts.h"

#define MIN_BURST_NS (1.0 * NS_PER_MS)
#define MAX_BURST_NS (100.0 * NS_PER_MS)
#define CHEAPEST_BURST_NS (1.0 * NS_PER_MS)
/* The runs that are open at the end of a burst are waited for, twice as long each time. */
#define FIRST_CLOSING_NS (50 * NS_PER_US)
#define LAST_CLOSING_NS (50 * NS_PER_MS)

void bursts_skip_to(struct throttle *throttle, __u64 now_ns)
{
	extrapolation_skip(&throttle->extrapolation,
			   (double)growth(throttle->unseen_since_ns, now_ns));
	throttle->unseen_since_ns = MAX(throttle->unseen_since_ns, now_ns);
}

static void set_active(const struct throttler *self, struct throttle *first, bool active)
{
	for_each_throttle(throttle, self, first) self->ops->set_active(throttle, active);
}

static void take_off(const struct throttler *self, struct throttle *first)
{
	set_active(self, first, false);
	self->ops->take_off(first);
}

bool bursts_put_on(const struct throttler *self, struct throttle *first)
{
	int err = 0;

	for_each_throttle(throttle, self, first) err = err ?: self->ops->put_on(throttle);
	first->refused = err;
	if (err)
		take_off(self, first);
	return !err;
}

void bursts_begin(const struct throttler *self, struct throttle *first)
{
	take_off(self, first);
	for_each_throttle(throttle, self, first)
	{
		struct burst_count trigger = burst_in_elapsed_time(throttle->rate * RATE_FADE_NS,
								   RATE_FADE_NS, 0, false);

		extrapolation_begin(&throttle->extrapolation, &trigger);
		throttle->unseen_since_ns = clock_now_ns();
	}
}

void bursts_end(const struct throttler *self, struct throttle *first)
{
	for_each_throttle(throttle, self, first)
	{
		bursts_skip_to(throttle, clock_now_ns());
		extrapolation_end(&throttle->extrapolation);
	}
	set_active(self, first, true);
}

struct throttle *bursts_next(const struct throttler *self)
{
	struct throttles units = {};
	struct throttle *next = NULL;

	self->ops->list(self->method, &units);
	vec_for(unit, &units) {
		if ((*unit)->level.in_bursts && (!next || (*unit)->burst_ns < next->burst_ns))
			next = *unit;
	}
	vec_free(&units);
	return next;
}

static void schedule_burst(struct throttler *self)
{
	throttler_settle(self);
	self->burst_due_ns = self->settled_ns +
			     (__u64)account_next_gap(&self->account, self->account.spent_ns -
									     self->spent_before_ns);
	self->first = NULL;
}

/* Putting the probes on is dear, so the burst is made to cost about as much again. */
void bursts_open(struct throttler *self, struct throttle *first)
{
	double load = 0;
	double allowance_ns;

	self->spent_before_ns = self->account.spent_ns;
	first->burst_ns = clock_now_ns();
	if (!bursts_put_on(self, first)) {
		schedule_burst(self);
		return;
	}
	throttler_settle(self);
	allowance_ns =
		fmax((self->account.spent_ns - self->spent_before_ns) / 2, CHEAPEST_BURST_NS);
	self->first = first;
	self->closing_ns = 0;
	for_each_throttle(throttle, self, first)
	{
		load += throttle->rate * throttle_run_ns(throttle);
		bursts_skip_to(throttle, clock_now_ns());
	}
	self->opened_ns = clock_now_ns();
	set_active(self, first, true);
	ticker_once(
		self->timer_fd,
		(__u64)fmin(fmax(allowance_ns * (1 + load) / load, MIN_BURST_NS), MAX_BURST_NS));
}

/* The CPU with the most runs of the unit, and its share of them. */
static __u32 busiest_cpu(const struct throttler *self, struct throttle *first, double *share)
{
	__u64 most = 0;
	__u64 all = 0;
	__u32 busiest = 0;

	first->cpu_runs = first->cpu_runs ?: xcalloc(self->cpu_limit, sizeof(*first->cpu_runs));
	for (__u32 cpu = 0; cpu < self->cpu_limit; cpu++) {
		__u64 runs = growth(first->cpu_runs[cpu], self->ops->cpu_runs(first, cpu));

		first->cpu_runs[cpu] += runs;
		all += runs;
		busiest = runs > most ? cpu : busiest;
		most = MAX(most, runs);
	}
	*share = all ? (double)most / (double)all : 1;
	return busiest;
}

static void take_counts(struct throttler *self)
{
	double paid_ns = self->unpaid_ns;
	struct burst_count count;
	double elapsed_ns, share;
	__u32 cpu;

	set_active(self, self->first, false);
	elapsed_ns = (double)(clock_now_ns() - self->opened_ns);
	throttler_refresh(self);
	cpu = busiest_cpu(self, self->first, &share);
	for_each_throttle(throttle, self, self->first) throttle->rate =
		throttler_take_runs(self, throttle);
	count = burst_in_elapsed_time(0, elapsed_ns, share * (self->unpaid_ns - paid_ns),
				      cpu_is_saturated(&self->saturation, cpu));
	for_each_throttle(throttle, self, self->first)
	{
		count.runs = throttle->rate;
		if (!self->is_ending || !throttle->extrapolation.pooled)
			extrapolation_add(&throttle->extrapolation, &count);
		throttle->rate = burst_rate(&count);
		throttle->unseen_since_ns = self->opened_ns + (__u64)elapsed_ns;
	}
}

/* Runs that are cut off would be the long ones, so those that are open get time to end. */
void bursts_close(struct throttler *self, bool hurry)
{
	bool is_open = false;

	if (!self->closing_ns)
		take_counts(self);
	self->closing_ns = MAX(2 * self->closing_ns, FIRST_CLOSING_NS);
	for_each_throttle(throttle, self, self->first) is_open |=
		self->ops->has_open_runs(throttle);
	if (is_open && !hurry && self->closing_ns <= LAST_CLOSING_NS) {
		ticker_once(self->timer_fd, self->closing_ns);
		return;
	}
	take_off(self, self->first);
	schedule_burst(self);
}

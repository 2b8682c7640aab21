// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Units for which even counting costs too much: their probes come off, and return for bursts. */
#include <math.h>
#include <sys/param.h>

#include "base/ticker.h"
#include "method/ration/bursts.h"

#define SHORTEST_BURST_NS (1.0 * NS_PER_MS)
#define LONGEST_BURST_NS (100.0 * NS_PER_MS)
#define CHEAPEST_BURST_NS (1.0 * NS_PER_MS)
/* The runs that are open at the end of a burst are waited for, twice as long each time. */
#define FIRST_CLOSING_NS (50 * NS_PER_US)
#define LAST_CLOSING_NS (50 * NS_PER_MS)

void bursts_skip_to(struct ration *ration, __u64 now_ns)
{
	extrapolation_skip(&ration->extrapolation, (double)growth(ration->unseen_since_ns, now_ns));
	ration->unseen_since_ns = MAX(ration->unseen_since_ns, now_ns);
}

static void set_active(const struct rationer *self, struct ration *first, bool active)
{
	for_each_ration(ration, self, first)
		self->ops->set_active(ration, active);
}

static void take_off(const struct rationer *self, struct ration *first)
{
	set_active(self, first, false);
	self->ops->take_off(first);
}

bool bursts_put_on(const struct rationer *self, struct ration *first)
{
	int err = 0;

	for_each_ration(ration, self, first)
		err = err ?: self->ops->put_on(ration);
	first->refused = err;
	if (err)
		take_off(self, first);
	return !err;
}

void bursts_begin(const struct rationer *self, struct ration *first)
{
	take_off(self, first);
	for_each_ration(ration, self, first) {
		struct burst_count lead =
			burst_in_elapsed_time(ration->rate * RATE_FADE_NS, RATE_FADE_NS, 0, false);

		extrapolation_begin(&ration->extrapolation, &lead);
		ration->unseen_since_ns = clock_now_ns();
	}
}

void bursts_end(const struct rationer *self, struct ration *first)
{
	for_each_ration(ration, self, first) {
		bursts_skip_to(ration, clock_now_ns());
		extrapolation_end(&ration->extrapolation);
	}
	set_active(self, first, true);
}

struct ration *bursts_next(const struct rationer *self)
{
	struct rations units = {};
	struct ration *next = NULL;

	self->ops->list(self->method, &units);
	vec_for(unit, &units) {
		if ((*unit)->level.in_bursts && (!next || (*unit)->burst_ns < next->burst_ns))
			next = *unit;
	}
	vec_free(&units);
	return next;
}

static void schedule_burst(struct rationer *self)
{
	rationer_settle(self);
	self->burst_due_ns = self->settled_ns +
			     (__u64)account_next_gap(&self->account, self->account.spent_ns -
									     self->spent_before_ns);
	self->first = NULL;
}

/* Putting the probes on is dear, so the burst is made to cost about as much again. */
void bursts_open(struct rationer *self, struct ration *first)
{
	double load = 0;
	double allowance_ns;

	self->spent_before_ns = self->account.spent_ns;
	first->burst_ns = clock_now_ns();
	if (!bursts_put_on(self, first)) {
		schedule_burst(self);
		return;
	}
	rationer_settle(self);
	allowance_ns =
		fmax((self->account.spent_ns - self->spent_before_ns) / 2, CHEAPEST_BURST_NS);
	self->first = first;
	self->closing_ns = 0;
	for_each_ration(ration, self, first) {
		load += ration->rate * ration_run_ns(ration);
		bursts_skip_to(ration, clock_now_ns());
	}
	self->opened_ns = clock_now_ns();
	set_active(self, first, true);
	ticker_once(self->timer_fd,
		    (__u64)fmin(fmax(allowance_ns * (1 + load) / load, SHORTEST_BURST_NS),
				LONGEST_BURST_NS));
}

/* The CPU with the most runs of the unit, and its share of them. */
static __u32 busiest_cpu(const struct rationer *self, struct ration *first, double *share)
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

static void take_counts(struct rationer *self)
{
	double paid_ns = self->unpaid_ns;
	struct burst_count count;
	double elapsed_ns, share;
	__u32 cpu;

	set_active(self, self->first, false);
	elapsed_ns = (double)(clock_now_ns() - self->opened_ns);
	rationer_refresh(self);
	cpu = busiest_cpu(self, self->first, &share);
	for_each_ration(ration, self, self->first)
		ration->rate = rationer_take_runs(self, ration);
	count = burst_in_elapsed_time(0, elapsed_ns, share * (self->unpaid_ns - paid_ns),
				      cpu_is_saturated(&self->saturation, cpu));
	for_each_ration(ration, self, self->first) {
		count.runs = ration->rate;
		if (!self->is_ending || !ration->extrapolation.pooled)
			extrapolation_add(&ration->extrapolation, &count);
		ration->rate = burst_rate(&count);
		ration->unseen_since_ns = self->opened_ns + (__u64)elapsed_ns;
	}
}

/* Runs that are cut off would be the long ones, so those that are open get time to end. */
void bursts_close(struct rationer *self, bool hurry)
{
	bool is_open = false;

	if (!self->closing_ns)
		take_counts(self);
	self->closing_ns = MAX(2 * self->closing_ns, FIRST_CLOSING_NS);
	for_each_ration(ration, self, self->first)
		is_open |= self->ops->has_open_runs(ration);
	if (is_open && !hurry && self->closing_ns <= LAST_CLOSING_NS) {
		ticker_once(self->timer_fd, self->closing_ns);
		return;
	}
	take_off(self, self->first);
	schedule_burst(self);
}

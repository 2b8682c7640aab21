// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/throttle/throttle.h"

#include <errno.h>
#include <math.h>
#include <sys/param.h>

#include "base/ticker.h"
#include "base/waits.h"
#include "method/throttle/hot.h"

/* Of the budget, for reading the counts. */
#define LOOKING_SHARE 0.1
/* Going to sleep and waking up again, which no clock of the look itself shows. */
#define WAKE_UP_NS (30.0 * NS_PER_US)
/* Without an alarm: a load that begins between two looks fills the next, and is seen in 0.1 s. */
#define MIN_LOOK_NS (40.0 * NS_PER_MS)
/* How far the interval of a count may reach either way: if it was named, and under a pattern. */
#define MAX_FACTOR 2.0
#define MAX_OPTIONAL_FACTOR 1.2
/* With fewer measured runs, the median's interval reaches past the 30th and 70th percentiles. */
#define MIN_MEASURED 25

static double limit_of(const struct throttler *self)
{
	return self->account.budget ? account_limit(&self->account) : HOT_LOAD;
}

/* The hits of a burst are taken to be spread as if all CPUs had as many as the busiest. */
static void find_busiest_cpu(struct throttler *self, struct governor_input *input)
{
	struct throttle *first = self->governor.burst.units.items[0];
	__u64 most = 0;
	__u64 all = 0;
	__u32 busiest = 0;

	first->cpu_runs = first->cpu_runs ?: xcalloc(self->cpu_limit, sizeof(*first->cpu_runs));
	for (__u32 cpu = 0; cpu < self->cpu_limit; cpu++) {
		__u64 runs = growth(first->cpu_runs[cpu], self->ops->cpu_runs(first, cpu));

		if (self->governor.burst.phase != PHASE_OPEN)
			first->cpu_runs[cpu] += runs;
		all += runs;
		busiest = runs > most ? cpu : busiest;
		most = MAX(most, runs);
	}
	input->threads = most ? (double)all / (double)most : 1;
	input->has_spare_time = !cpu_is_saturated(&self->saturation, busiest);
}

static void read_input(struct throttler *self, struct governor_input *input)
{
	const struct burst *burst = &self->governor.burst;

	self->units.count = 0;
	self->ops->list(self->method, &self->units);
	if (self->ops->refresh)
		self->ops->refresh(self->method, input);
	input->now_ns = clock_now_ns();
	vec_for(unit, &self->units) {
		for_each_throttle(throttle, *unit) {
			const struct price *price = throttle->price;
			__u64 runs = self->ops->runs(throttle);

			if (self->ops->set_every)
				throttle->cost_ns += (double)growth(throttle->runs, runs) *
						     (price->counting_ns +
						      price->measuring_ns / throttle->level.every);
			throttle->runs = runs;
		}
	}
	if (!self->governor.settings.in_cpu_time)
		input->work_ns = (double)(input->now_ns - self->started_ns);
	if (burst->phase != PHASE_WAITING && self->ops->cpu_runs)
		find_busiest_cpu(self, input);
	for_each_throttle(throttle, burst->phase == PHASE_CLOSING ? burst->units.items[0] : NULL)
		input->has_open_runs |= self->ops->has_open_runs(throttle);
}

static void set_active(const struct throttler *self, const struct throttles *units, bool active)
{
	vec_for(unit, units) {
		for_each_throttle(throttle, *unit)
			self->ops->set_active(throttle, active);
	}
}

static void take_off(const struct throttler *self, const struct throttles *units)
{
	set_active(self, units, false);
	if (units->count)
		self->ops->take_off(units);
}

static bool put_on(const struct throttler *self, const struct throttles *units,
		   const struct burst *burst)
{
	int err = self->ops->put_on(self->method, units, burst);

	vec_for(unit, units) {
		for_each_throttle(throttle, *unit)
			throttle->refused = err;
	}
	if (err)
		take_off(self, units);
	else
		set_active(self, units, true);
	return !err;
}

static void weigh(struct throttler *self, const struct throttles *units)
{
	vec_for(unit, units) {
		for_each_throttle(throttle, *unit)
			throttle->is_weighted = true;
	}
	if (units->count)
		self->err = self->err ?: self->ops->weigh(self->method, units);
}

/* What has been measured so far is weighed at the level that it was measured at. */
static void change_levels(struct throttler *self, const struct governor_actions *actions)
{
	struct throttles changed = {};
	struct throttles costly = {};

	vec_for(change, &actions->changes) {
		*vec_push(&changed) = change->unit;
		for_each_throttle(throttle, change->unit)
			throttle->comes_off = change->level.in_bursts;
		if (change->level.in_bursts)
			*vec_push(&costly) = change->unit;
	}
	take_off(self, &costly);
	vec_free(&costly);
	weigh(self, &changed);
	vec_free(&changed);
	vec_for(change, &actions->changes) {
		if (change->unit->level.in_bursts &&
		    !put_on(self, &(struct throttles){ &change->unit, .count = 1 }, NULL))
			continue;
		log_debug("%s now has one run in %u measured%s", change->unit->name,
			  change->level.every, change->level.in_bursts ? ", in bursts" : "");
		for_each_throttle(throttle, change->unit) {
			throttle->level = change->level;
			throttle->comes_off = false;
			if (self->ops->set_every)
				self->ops->set_every(throttle, change->level.every);
		}
	}
}

static void act(struct throttler *self, const struct governor_actions *actions)
{
	const struct burst *burst = &self->governor.burst;

	if (actions->burst == BURST_BEGIN && !put_on(self, &burst->units, burst))
		governor_cancel_burst(&self->governor);
	if (actions->burst == BURST_CLOSE)
		set_active(self, &burst->units, false);
	if (actions->burst == BURST_END) {
		log_debug("a burst has %s %s and %zu more",
			  burst->measures ? "measured" : "counted", burst->units.items[0]->name,
			  burst->units.count - 1);
		take_off(self, &burst->units);
		if (burst->measures || self->ops->set_every)
			weigh(self, &burst->units);
	}
	change_levels(self, actions);
}

/* Looking is paid for too, so its period follows what it costs. */
static void step(struct throttler *self, bool hurry)
{
	struct governor *governor = &self->governor;
	struct governor_input input = { .limit = limit_of(self),
					.may_attach = true,
					.hurry = hurry };
	__u64 start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	double net_ns = governor->net_ns;
	double hits_ns = governor->now.hits_ns;
	double look_ns;

	read_input(self, &input);
	look_ns = ((double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) + WAKE_UP_NS) /
		  (LOOKING_SHARE * input.limit);
	input.look_ns = (__u64)fmin(
		fmax(look_ns, self->ops->set_alarm ? LOAD_FADE_NS : MIN_LOOK_NS), 2 * LOAD_FADE_NS);
	if (self->account.budget)
		account_advance(&self->account, 0, input.overhead_ns - self->side_ns);
	self->side_ns = input.overhead_ns;
	input.overhead_ns = self->account.spent_ns - hits_ns;
	governor_step(governor, &self->units, &input);
	if (self->account.budget)
		account_advance(&self->account, governor->net_ns - net_ns,
				governor->now.hits_ns - hits_ns);
	act(self, &governor->actions);
	ticker_once(self->timer_fd, growth(clock_now_ns(), governor->actions.due_ns));
	if (self->ops->set_alarm)
		self->ops->set_alarm(self->method, governor->actions.alarm_ns);
}

bool throttler_service(struct throttler *self)
{
	if (self->is_running && ticker_clear(self->timer_fd)) {
		do
			step(self, false);
		while (self->governor.actions.due_ns <= self->governor.now.now_ns);
	}
	return self->governor.burst.phase != PHASE_WAITING;
}

void throttler_wake(struct throttler *self)
{
	ticker_once(self->timer_fd, 0);
}

void throttler_pause(struct throttler *self)
{
	if (!self->is_running)
		return;
	do
		step(self, true);
	while (self->governor.burst.phase != PHASE_WAITING);
}

int throttler_read(struct throttler *self, struct snapshot *snapshot)
{
	throttler_pause(self);
	account_report(&self->account, snapshot);
	return self->err;
}

int throttler_open(struct throttler *self, struct method *method, const struct throttle_ops *ops,
		   __u32 cpu_limit)
{
	*self = (struct throttler){ method, ops, cpu_limit, .timer_fd = ticker_open(0) };
	self->governor.settings =
		(struct governor_settings){ method->config->every, .can_skip = ops->set_every,
					    .only_hot = !method->config->budget };
	if (self->timer_fd < 0 || waits_add(method->fd, self->timer_fd))
		return log_err(-errno, "cannot set a timer for the budget: %m");
	return 0;
}

void throttler_start(struct throttler *self)
{
	if (!self->method || self->is_running)
		return;
	if (self->method->config->budget) {
		cpu_is_saturated(&self->saturation, 0);
		account_open(&self->account, self->method->config->budget);
	}
	self->is_running = true;
	self->started_ns = self->governor.now.now_ns = clock_now_ns();
	memcpy(self->governor.random, &self->started_ns, sizeof(self->governor.random));
	step(self, true);
}

void throttler_stop(struct throttler *self)
{
	throttler_pause(self);
	self->is_running = false;
	account_close(&self->account);
	if (self->method)
		fd_close(&self->timer_fd);
}

void throttler_clear(struct throttler *self)
{
	if (!self->method)
		return;
	account_close(&self->account);
	governor_clear(&self->governor);
	vec_free(&self->units);
	saturation_clear(&self->saturation);
	fd_close(&self->timer_fd);
}

static __u64 estimate_runs(struct throttle *throttle, struct series *series)
{
	struct run_estimate *estimate = &series->estimate;
	__u64 seen = series->run_cnt + throttle->unrecorded;
	__u64 runs = growth(throttle->burst_runs, seen) +
		     extrapolation_read(&throttle->extrapolation, throttle->burst_runs, estimate);

	estimate->seen = seen;
	estimate->max_factor = throttle->is_optional ? MAX_OPTIONAL_FACTOR : MAX_FACTOR;
	if (estimate->unknown && throttle->is_optional && unit_counting_load(throttle) > LIGHT_LOAD)
		estimate->unknown = BURSTS_TOO_SLOW;
	if (throttle->refused && throttle->refused != -ENOENT)
		estimate->unknown =
			"its probes came off for the budget, and the kernel has refused to put them back";
	return runs;
}

void throttle_weigh(struct throttle *throttle, struct series *series)
{
	__u64 runs;

	if (!throttle->is_weighted && !throttle->level.in_bursts)
		return;
	runs = estimate_runs(throttle, series);
	/* When probes come off, those of the callees have often just been too costly as well. */
	if (throttle->comes_off && throttle->level.every == 1)
		weights_drop_if_nested(&throttle->weights, series, LIGHT_LOAD);
	weights_add(&throttle->weights, series, runs,
		    throttle->level.every == 1 && !throttle->level.in_bursts);
	memset(series->lost, 0, sizeof(series->lost));
	vec_for(reading, &series->readings) {
		tally_clear(&reading->tally);
		memset(reading->lost, 0, sizeof(reading->lost));
	}
	for_each_dimension(by)
		slices_clear(&series->by[by]);
	weights_put(&throttle->weights, series);
	series->run_cnt = runs;
	vec_for(reading, &series->readings) {
		if (series->estimate.unseen_ns && !reading->error &&
		    reading->metric->source != METRIC_RUNS &&
		    growth(reading->tally.extrapolated, reading->tally.count) < MIN_MEASURED)
			reading->error = xstrdup(
				"bursts have measured too few of its runs; run longer, name it alone, or for a user function use 'method patch'");
	}
}

void throttle_clear(struct throttle *throttle)
{
	free(throttle->cpu_runs);
	weights_clear(&throttle->weights);
}

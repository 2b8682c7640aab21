// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/throttle/hot.h"

#include <errno.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "base/waits.h"

/* Shares of one CPU: what the probes may take with every run measured, and then for measuring. */
#define HOT_LOAD 0.05
#define MEASURING_LOAD 0.01
/* A load that begins between two looks fills the next period, and so is seen within 0.1 s. */
#define PERIOD_NS (40 * NS_PER_MS)
/* With very many programs and CPUs, the period grows so that looking takes no more than this. */
#define LOOKING_LOAD 0.005
#define MAX_PERIOD_NS NS_PER_S
/* N falls once half of it would have done for so long, even at twice the load. */
#define CALM_NS (5 * PERIOD_NS)

static __u32 every_for(const struct price *price, double rate)
{
	__u32 every = 1;

	if (rate * (price->counting_ns + price->measuring_ns) <= HOT_LOAD)
		return every;
	while (rate * price->measuring_ns > MEASURING_LOAD * every && every < EVERY_MAX / 2)
		every *= 2;
	return every;
}

__u32 hot_every(__u32 every, const struct price *price, double rate, __u64 passed_ns,
		__u64 *calm_ns)
{
	__u32 safe = every_for(price, 2 * rate);

	*calm_ns = safe < every ? *calm_ns + passed_ns : 0;
	if (*calm_ns < CALM_NS)
		return MAX(every, every_for(price, rate));
	*calm_ns = 0;
	return safe;
}

static struct throttle *next_of(const struct hot *self, struct throttle *throttle)
{
	return self->ops->next ? self->ops->next(throttle) : NULL;
}

/* What has been measured so far is weighed first, at the N that it was measured at. */
static void set_every(const struct hot *self, struct throttle *first, __u32 every)
{
	log_debug("%s now has one run in %u measured", first->name, every);
	for (struct throttle *throttle = first; throttle; throttle = next_of(self, throttle))
		throttle->is_weighted = true;
	self->ops->weigh(self->method, first);
	for (struct throttle *throttle = first; throttle; throttle = next_of(self, throttle)) {
		throttle->level.every = every;
		self->ops->set_every(throttle, every);
	}
}

/* Returns whether its N has changed. */
static bool look_at(const struct hot *self, struct throttle *first, __u64 passed_ns)
{
	__u64 runs = 0;
	__u32 every;

	for (struct throttle *throttle = first; throttle; throttle = next_of(self, throttle))
		runs += self->ops->runs(throttle);
	every = hot_every(first->level.every, first->price,
			  (double)growth(first->hot.runs, runs) / (double)passed_ns, passed_ns,
			  &first->hot.calm_ns);
	first->hot.runs = runs;
	if (every == first->level.every)
		return false;
	set_every(self, first, every);
	return true;
}

void hot_service(struct hot *self)
{
	struct throttles units = {};
	__u64 start_ns, now_ns;
	bool has_changed = false;
	double period_ns;

	if (!self->method || !ticker_clear(self->timer_fd))
		return;
	now_ns = clock_now_ns();
	start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
	if (self->ops->refresh)
		self->ops->refresh(self->method);
	self->ops->list(self->method, &units);
	vec_for(unit, &units)
		has_changed |= look_at(self, *unit, now_ns - self->looked_ns);
	vec_free(&units);
	self->looked_ns = now_ns;
	period_ns = (double)(clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns) / LOOKING_LOAD;
	ticker_once(self->timer_fd,
		    has_changed ? PERIOD_NS : MIN(MAX((__u64)period_ns, PERIOD_NS), MAX_PERIOD_NS));
}

int hot_open(struct hot *self, struct method *method, const struct throttle_ops *ops)
{
	*self = (struct hot){ method, ops, .timer_fd = ticker_open(0) };
	if (self->timer_fd < 0 || waits_add(method->fd, self->timer_fd))
		return log_err(-errno, "cannot set a timer for the probes: %m");
	return 0;
}

void hot_start(struct hot *self)
{
	if (!self->method || self->looked_ns)
		return;
	self->looked_ns = clock_now_ns();
	ticker_once(self->timer_fd, PERIOD_NS);
}

void hot_clear(struct hot *self)
{
	if (self->method)
		fd_close(&self->timer_fd);
}

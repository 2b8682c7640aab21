// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Charges the runs that the probes have seen to the budget. */
#include "method/throttle/bursts.h"

double throttle_run_ns(const struct throttle *throttle)
{
	return throttle->price->counting_ns + throttle->price->measuring_ns / throttle->level.every;
}

double throttler_take_runs(struct throttler *self, struct throttle *throttle)
{
	__u64 runs = self->ops->runs(throttle);
	double more = (double)growth(throttle->runs, runs);

	throttle->runs = runs;
	self->unpaid_ns += more * throttle_run_ns(throttle);
	return more;
}

void throttler_settle(struct throttler *self)
{
	__u64 now_ns = clock_now_ns();

	account_advance(&self->account, (double)(now_ns - self->settled_ns), 0, self->unpaid_ns);
	self->settled_ns = now_ns;
	self->unpaid_ns = 0;
}

void throttler_refresh(const struct throttler *self)
{
	if (self->ops->refresh)
		self->ops->refresh(self->method);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Charges the runs that the probes have seen to the budget. */
#include "method/ration/bursts.h"

double ration_run_ns(const struct ration *ration)
{
	return ration->price->counting_ns + ration->price->measuring_ns / ration->level.every;
}

double rationer_take_runs(struct rationer *self, struct ration *ration)
{
	__u64 runs = self->ops->runs(ration);
	double more = (double)growth(ration->runs, runs);

	ration->runs = runs;
	self->unpaid_ns += more * ration_run_ns(ration);
	return more;
}

void rationer_settle(struct rationer *self)
{
	__u64 now_ns = clock_now_ns();

	account_advance(&self->account, (double)(now_ns - self->settled_ns), 0, self->unpaid_ns);
	self->settled_ns = now_ns;
	self->unpaid_ns = 0;
}

void rationer_refresh(const struct rationer *self)
{
	if (self->ops->refresh)
		self->ops->refresh(self->method);
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of this folder share. */
#pragma once

#include "base/clock.h"
#include "method/ration/ration.h"

/* A rate is a mean in which earlier runs fade over this time. */
#define RATE_FADE_NS (250.0 * NS_PER_MS)

#define for_each_ration(ration, self, first)          \
	for (struct ration *ration = (first); ration; \
	     (ration) = (self)->ops->next ? (self)->ops->next(ration) : NULL)

/* costs.c: what the probes add to one run, at its level. */
double ration_run_ns(const struct ration *ration);
/* Returns the runs since the last call, and adds their cost to what is unpaid. */
double rationer_take_runs(struct rationer *self, struct ration *ration);
void rationer_settle(struct rationer *self);
void rationer_refresh(const struct rationer *self);

/* bursts.c: takes a unit's probes off. */
void bursts_begin(const struct rationer *self, struct ration *first);
/* Returns whether all its probes are on again. They count once bursts_end() has been called. */
bool bursts_put_on(const struct rationer *self, struct ration *first);
void bursts_end(const struct rationer *self, struct ration *first);
/* Tells the extrapolation that nothing was seen until then. */
void bursts_skip_to(struct ration *ration, __u64 now_ns);
/* Of the units in bursts, the one whose last is longest ago; or NULL. */
struct ration *bursts_next(const struct rationer *self);
void bursts_open(struct rationer *self, struct ration *first);
/* Unless it is to `hurry`, it may set the timer and need another call. */
void bursts_close(struct rationer *self, bool hurry);

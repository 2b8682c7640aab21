/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of this folder share. */
#pragma once

#include "base/clock.h"
#include "method/throttle/throttle.h"

/* A rate is a mean in which earlier runs fade over this time. */
#define RATE_FADE_NS (250.0 * NS_PER_MS)

#define for_each_throttle(throttle, self, first)            \
	for (struct throttle *throttle = (first); throttle; \
	     (throttle) = (self)->ops->next ? (self)->ops->next(throttle) : NULL)

/* costs.c: what the probes add to one run, at its level. */
double throttle_run_ns(const struct throttle *throttle);
/* Returns the runs since the last call, and adds their cost to what is unpaid. */
double throttler_take_runs(struct throttler *self, struct throttle *throttle);
void throttler_settle(struct throttler *self);
void throttler_refresh(const struct throttler *self);

/* bursts.c: takes a unit's probes off. */
void bursts_begin(const struct throttler *self, struct throttle *first);
/* Returns whether all its probes are on again. They count once bursts_end() has been called. */
bool bursts_put_on(const struct throttler *self, struct throttle *first);
void bursts_end(const struct throttler *self, struct throttle *first);
/* Tells the extrapolation that nothing was seen until then. */
void bursts_skip_to(struct throttle *throttle, __u64 now_ns);
/* Of the units in bursts, the one whose last is longest ago; or NULL. */
struct throttle *bursts_next(const struct throttler *self);
void bursts_open(struct throttler *self, struct throttle *first);
/* Unless it is to `hurry`, it may set the timer and need another call. */
void bursts_close(struct throttler *self, bool hurry);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What governor.c and bursts.c share. */
#pragma once

#include "base/clock.h"
#include "method/fentry/state.h"

/* A rate is a mean in which earlier runs fade over this time. */
#define RATE_FADE_NS (250.0 * NS_PER_MS)

#define for_each_func(func, group, first)                                                 \
	for (struct fentry_func *func = (first), *end = fentry_program_end(group, first); \
	     (func) < end; (func)++)

struct program {
	struct fentry_group *group;
	struct fentry_func *first;
};

static inline bool is_governed(const struct fentry_group *group, const struct fentry_func *func)
{
	return group->started && func->tracked && !func->tracked->gone;
}

/* governor.c: what the probes add to one run, at its level. */
double governor_run_ns(const struct fentry_group *group, const struct fentry_func *func);
/* Returns the runs since the last call, and adds their cost to what is unpaid. */
double governor_take_runs(struct fentry *fentry, const struct fentry_group *group,
			  struct fentry_func *func);
void governor_settle(struct fentry_governor *governor);

/* bursts.c: takes a program's probes off. */
void bursts_begin(const struct fentry_group *group, struct fentry_func *first);
/* Returns whether all its probes are on again. They count once bursts_end() has been called. */
bool bursts_put_on(const struct fentry_group *group, struct fentry_func *first);
void bursts_end(const struct fentry_group *group, struct fentry_func *first);
/* Tells the extrapolation that nothing was seen until then. */
void bursts_skip_to(struct fentry_func *func, __u64 now_ns);
/* Of the programs in bursts, the one whose last is longest ago; or none. */
struct program bursts_next(const struct fentry *fentry);
void bursts_open(struct fentry *fentry, struct program program);
/* Unless it is to `hurry`, it may set the timer and need another call. */
void bursts_close(struct fentry *fentry, bool hurry);

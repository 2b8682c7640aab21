// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/throttle/shares.h"

#include <math.h>
#include <sys/param.h>

#include "base/vec.h"

/* Counting may take this much of a program's share, which leaves some for measuring. */
#define COUNTING_SHARE 0.8
/* A program gets a better level only if that would fit at this many times its load. */
#define HYSTERESIS 1.5
/* The probes disturb a burst less if they measure only some of its runs. */
#define BURST_EVERY 4U
#define MAX_EVERY (1U << 20)

static int compare_claims(const void *left, const void *right)
{
	const struct claim *a = left;
	const struct claim *b = right;

	return COMPARE(a->counting_load + a->measuring_load, b->counting_load + b->measuring_load);
}

static double load_at(const struct claim *claim, __u32 every)
{
	return claim->counting_load + claim->measuring_load / every;
}

static struct throttle_level level_that_fits(const struct claim *claim, double share, __u32 every)
{
	if (load_at(claim, every) > share && claim->counting_load > COUNTING_SHARE * share)
		return (struct throttle_level){ MAX(every, BURST_EVERY), true };
	while (load_at(claim, every) > share && every < MAX_EVERY)
		every *= 2;
	return (struct throttle_level){ every, false };
}

static bool is_worse(struct throttle_level a, struct throttle_level b)
{
	return a.in_bursts != b.in_bursts ? a.in_bursts : a.every > b.every;
}

double shares_divide(struct claim *claims, size_t count, double limit, __u32 min_every,
		     bool may_rise)
{
	if (count)
		qsort(claims, count, sizeof(*claims), compare_claims);
	for (struct claim *claim = claims; claim < claims + count; claim++) {
		double share = limit / (double)(claims + count - claim);
		struct throttle_level needed = level_that_fits(claim, share, min_every);
		struct throttle_level safe = level_that_fits(claim, share / HYSTERESIS, min_every);

		if (is_worse(needed, claim->level))
			claim->level = needed;
		else if (may_rise && is_worse(claim->level, safe))
			claim->level = safe;
		limit -= claim->level.in_bursts ? share : load_at(claim, claim->level.every);
	}
	return limit;
}

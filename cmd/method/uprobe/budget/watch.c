// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Decides which units keep their probes. Each unit's cost is kept twice: fading quickly, which
 * shows a rush, and fading slowly, which shows a steady load. Both fade with the budget's base.
 */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/uprobe/budget/state.h"

#define FAST_NS (50.0 * NS_PER_MS)
#define SLOW_NS (2.0 * NS_PER_S)
/* Shares of the budget for what stays on: while that is all, and once bursts need some too. */
#define SHARE_ALONE 0.7
#define SHARE_BESIDE_BURSTS 0.15
/* A rush may cost what has been saved, and in any case the budget of this much time. */
#define RUSH_NS (250.0 * NS_PER_MS)
/* Fewer calls are no rush, however close together. */
#define MIN_CALLS 4
/*
 * Once a limit is passed, units go until this share of it is left, so that it is not passed again.
 */
#define MARGIN 0.75
/* A rush shows only from the second look on, so it gets several. */
#define LOOKS 4
/* For each point of a link group, about what it costs to link the busy ones among them anew. */
#define RELINKING_NS (0.3 * NS_PER_MS)
#define MIN_LOOK_NS (1.0 * NS_PER_MS)

static double steady_limit(const struct governor *governor)
{
	return account_limit(&governor->account) *
	       (governor->throttled.count ? SHARE_BESIDE_BURSTS : SHARE_ALONE);
}

static double cost_of(const struct governor *governor, const struct unit *unit)
{
	const struct uprobes *uprobes = governor->uprobes;
	double ns = 0;

	vec_for(index, &unit->entries)
		ns += uprobes->funcs[uprobes->layout.points.items[*index].target].cost_ns;
	return ns;
}

static void meet_units(struct governor *governor)
{
	const struct slowdown *slowdown = &governor->uprobes->slowdown;

	while (governor->funcs_met < slowdown->hit_funcs.count) {
		__u32 func = slowdown->hit_funcs.items[governor->funcs_met++];
		struct unit *unit = &governor->units.items[governor->unit_of[func]];

		if (!unit->is_met)
			*vec_push(&governor->met) = unit;
		unit->is_met = true;
	}
}

/* Returns the sum of `fast_ns`, and lists the units that have any. */
static double update_costs(struct governor *governor, struct units *active)
{
	double passed_ns = fmax(governor->base_ns - governor->watched_base_ns, 0);
	double fast = exp(-passed_ns / FAST_NS);
	double slow = exp(-passed_ns / SLOW_NS);
	/* New hits are taken to have been spread evenly since the last look. */
	double left = passed_ns ? (1 - fast) * FAST_NS / passed_ns : 1;
	double rush_ns = 0;

	governor->steady_ns = 0;
	meet_units(governor);
	vec_for(met, &governor->met) {
		struct unit *unit = *met;
		double charged_ns = unit->is_throttled ? 0 : cost_of(governor, unit);
		double new_ns = charged_ns - unit->charged_ns;

		if (!charged_ns)
			continue;
		unit->charged_ns = charged_ns;
		if (unit->fast_ns * fast < governor->max_hit_ns)
			unit->since = governor->watched;
		unit->fast_ns = unit->fast_ns * fast + new_ns * left;
		unit->slow_ns = unit->slow_ns * slow + new_ns;
		rush_ns += unit->fast_ns;
		governor->steady_ns += unit->slow_ns;
		*vec_push(active) = unit;
	}
	governor->watched = governor->now;
	governor->watched_base_ns = governor->base_ns;
	return rush_ns;
}

static int compare_fast(const void *a, const void *b)
{
	return COMPARE((*(struct unit *const *)b)->fast_ns, (*(struct unit *const *)a)->fast_ns);
}

static int compare_slow(const void *a, const void *b)
{
	return COMPARE((*(struct unit *const *)b)->slow_ns, (*(struct unit *const *)a)->slow_ns);
}

/* The unit's calls of late, as if a burst had seen them. */
static struct burst_count lead_of(const struct governor *governor, const struct unit *unit)
{
	double cost_ns = governor->now.cost_ns - unit->since.cost_ns;
	double work_ns = fmin(governor->now.work_ns - unit->since.work_ns, FAST_NS + cost_ns);
	struct burst_count trigger =
		burst_in_cpu_time(unit->fast_ns / unit_call_ns(governor, unit), work_ns, cost_ns);

	trigger.exposure_ns = fmax(trigger.exposure_ns, MIN_NET_SHARE * cost_ns);
	trigger.min_ns = fmax(trigger.min_ns, MIN_NET_SHARE * cost_ns / 4);
	trigger.max_ns = fmax(trigger.max_ns, trigger.exposure_ns);
	return trigger;
}

static void throttle(struct governor *governor, struct unit *unit, struct units *gone)
{
	struct burst_count trigger = lead_of(governor, unit);

	governor->steady_ns -= unit->slow_ns;
	unit_throttle(governor, unit, &trigger);
	*vec_push(gone) = unit;
}

/* Relinking is costly, so a rush runs until most of its units can be told, and go all at once. */
static double cost_of_evidence(const struct governor *governor, const struct units *active)
{
	double ns = 0;

	vec_for(unit, active)
		ns += fmin((*unit)->fast_ns, unit_call_ns(governor, *unit));
	return fmin((MIN_CALLS + 1) * ns, RELINKING_NS * (double)governor->link_group_room);
}

double watch_steady(struct governor *governor)
{
	double free_ns = fmax(account_limit(&governor->account) * RUSH_NS,
			      governor->throttled.count ? 0 : governor->account.savings_ns);
	struct units active = {};
	struct units gone = {};
	double rush_ns;

	work_clock_read(&governor->clock);
	uprobes_charge_all(governor->uprobes);
	governor_tick(governor);
	rush_ns = update_costs(governor, &active);
	if (rush_ns >
	    fmax(steady_limit(governor) * FAST_NS + free_ns, cost_of_evidence(governor, &active))) {
		vec_sort(&active, compare_fast);
		vec_for(unit, &active) {
			if (rush_ns <=
				    fmax(MARGIN * steady_limit(governor) * FAST_NS, MIN_LOOK_NS) ||
			    (*unit)->fast_ns < MIN_CALLS * unit_call_ns(governor, *unit))
				continue;
			rush_ns -= (*unit)->fast_ns;
			throttle(governor, *unit, &gone);
		}
	}
	if (governor->steady_ns > steady_limit(governor) * SLOW_NS + free_ns) {
		vec_sort(&active, compare_slow);
		vec_for(unit, &active) {
			if (governor->steady_ns <= MARGIN * steady_limit(governor) * SLOW_NS ||
			    (*unit)->slow_ns < MIN_CALLS * unit_call_ns(governor, *unit))
				continue;
			rush_ns -= (*unit)->fast_ns;
			throttle(governor, *unit, &gone);
		}
	}
	units_relink(governor, &gone);
	if (gone.count)
		log_debug("the probes of %zu more functions come off for the budget", gone.count);
	vec_free(&active);
	vec_free(&gone);
	return fmax(fmin(free_ns - rush_ns, free_ns / LOOKS), MIN_LOOK_NS);
}

bool watch_has_room(const struct governor *governor, const struct unit *unit, double calls,
		    double exposure_ns)
{
	double limit = MARGIN * account_limit(&governor->account) * SHARE_BESIDE_BURSTS;
	double load = calls * unit_call_ns(governor, unit) / fmax(exposure_ns, 1);

	return governor->steady_ns / SLOW_NS + 2 * load <= limit;
}

void watch_admit(struct governor *governor, struct unit *unit)
{
	unit->charged_ns = cost_of(governor, unit);
	unit->slow_ns = burst_rate(&unit->calm) * unit_call_ns(governor, unit) * SLOW_NS;
	governor->steady_ns += unit->slow_ns;
}

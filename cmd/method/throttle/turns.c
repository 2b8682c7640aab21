// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/throttle/turns.h"

/* Attaching and closing a probe takes about 15 us, so a burst's link needs well under 1 ms. */
#define MAX_UNITS 16
/* A count needs several bursts, so all but the first MAX_UNITS of a pattern wait so much longer. */
#define LOW_PRIORITY 64
/* Of so many turns, one measures. A count needs more bursts than a median does. */
#define MEASURING_TURN 3
/*
 * The doubt in the probes' cost widens the interval of a count by all their load, and a cold hit
 * takes up to twice its price. So this much leaves room for the scatter of the bursts.
 */
#define SHARED_LOAD (LIGHT_LOAD / 2)
/* With so many, Student's t is within a third of its limit, and other units can begin. */
#define ENOUGH_BURSTS 5

static bool is_counted(const struct throttle *unit)
{
	return unit->extrapolation.last.ns > 0;
}

/* What is known of its rate: nothing, a guess from a burst that probes dominated, or the rate. */
static int stage_of(const struct throttle *unit)
{
	return (unit->counted_in > 0) + unit->knows_rate;
}

/* Measured runs are weighted by a count. Under a pattern, one burst will do until that is given. */
static bool can_measure(const struct throttle *unit)
{
	if (!is_counted(unit) || !unit->is_optional)
		return is_counted(unit);
	return unit->rate &&
	       (!unit->measured_in || unit->extrapolation.settled.bursts >= MIN_BURSTS);
}

static int compare_urgencies(const void *left, const void *right)
{
	const struct throttle *a = *(struct throttle *const *)left;
	const struct throttle *b = *(struct throttle *const *)right;

	return COMPARE(b->urgency, a->urgency) ?: COMPARE(a->rate, b->rate);
}

/*
 * The one that has waited longest comes first. Most functions of a pattern prove too hot, and
 * finding that out could take all turns, so in two of three it yields to those that proved light.
 * Of these, only the first few take turns, since a count needs several bursts.
 */
static void list_waiting(struct throttles *waiting, const struct throttles *units, __u64 turn,
			 bool measures)
{
	double light_load = 0;
	size_t light = 0;

	vec_for(each, units) {
		struct throttle *unit = *each;
		double load = unit_counting_load(unit);

		if (!unit->level.in_bursts)
			continue;
		unit->urgency = (double)(turn - (measures ? unit->measured_in : unit->counted_in));
		if (unit->is_optional && !unit->knows_rate && turn % MEASURING_TURN)
			unit->urgency = 1 - (2.0 - stage_of(unit)) / LOW_PRIORITY;
		if (unit->is_optional &&
		    (load > LIGHT_LOAD || light_load > SHARED_LOAD || ++light > MAX_UNITS))
			unit->urgency /= LOW_PRIORITY;
		else if (unit->is_optional && unit->knows_rate && load <= SHARED_LOAD &&
			 unit->extrapolation.settled.bursts < ENOUGH_BURSTS)
			light_load += load;
		if (!measures || can_measure(unit))
			*vec_push(waiting) = unit;
	}
	vec_sort(waiting, compare_urgencies);
}

/* A unit of unknown rate may be far hotter than it seems, and would spoil the counts of others. */
static void add_light_units(struct throttles *chosen, const struct throttles *waiting)
{
	struct throttle *first = chosen->items[0];
	double load = unit_counting_load(first);

	for (size_t i = 1; first->file && i < waiting->count && chosen->count < MAX_UNITS; i++) {
		struct throttle *unit = waiting->items[i];

		if (unit->file != first->file || stage_of(unit) != stage_of(first) ||
		    load + unit_counting_load(unit) >
			    (first->is_optional ? SHARED_LOAD : LIGHT_LOAD))
			continue;
		load += unit_counting_load(unit);
		*vec_push(chosen) = unit;
	}
}

/* A burst that measures has one unit, so that no callee's probes are in its figures. */
void turn_choose(struct burst *burst, const struct throttles *units, __u64 turn,
		 bool measures_apart)
{
	struct throttles waiting = {};

	if (measures_apart && turn % MEASURING_TURN == 2)
		list_waiting(&waiting, units, turn, true);
	/* One of low priority does not take the turn merely because no other has a count yet. */
	burst->measures = waiting.count && waiting.items[0]->urgency >= 1;
	if (!burst->measures) {
		waiting.count = 0;
		list_waiting(&waiting, units, turn, false);
	}
	if (!waiting.count)
		abort();
	burst->units.count = 0;
	*vec_push(&burst->units) = waiting.items[0];
	if (!burst->measures)
		add_light_units(&burst->units, &waiting);
	vec_for(unit, &burst->units)
		*(burst->measures ? &(*unit)->measured_in : &(*unit)->counted_in) = turn;
	vec_free(&waiting);
}

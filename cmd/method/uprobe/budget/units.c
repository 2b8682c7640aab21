// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Units, and the links that they are in. A link can only be closed whole, so the probes that stay
 * on are divided into link groups, and taking a unit off means linking the rest of its link group
 * anew.
 */
#include <math.h>
#include <sys/param.h>

#include "method/uprobe/attach/scope.h"
#include "method/uprobe/budget/state.h"

/* With more, closing them all at the end would take longer than the relinking that they save. */
#define MAX_LINK_GROUPS 240
/*
 * A link group's links and a burst's take their generations from two halves, so none has the
 * other's.
 */
#define GENERATIONS 128
/* The calls of a unit whose probes would cost less than this share of the time are all cold. */
#define WARM_LOAD 0.05

static void add_link_group(struct governor *governor, const struct binary *binary, __u8 generation)
{
	*vec_push(&governor->uprobes->link_groups) =
		(struct point_range){ .binary = binary, .generation = generation };
	vec_push(&governor->link_group_points);
}

/* The units of a link group are neighbours. */
static struct point_range steady_points(struct governor *governor, const struct unit *member)
{
	struct point_range range = governor->uprobes->link_groups.items[member->link_group];
	struct indices *points = &governor->link_group_points.items[member->link_group];
	const struct unit *unit = member;

	while (unit > governor->units.items && unit[-1].link_group == member->link_group)
		unit--;
	for (points->count = 0; unit < governor->units.items + governor->units.count &&
				unit->link_group == member->link_group;
	     unit++) {
		for (size_t i = 0; !unit->is_throttled && i < unit->points.count; i++)
			*vec_push(points) = unit->points.items[i];
	}
	range.picks = points->items;
	range.count = points->count;
	return range;
}

static void find_units(struct governor *governor)
{
	const struct uprobes *uprobes = governor->uprobes;
	AUTO_FREE size_t *by_group = xcalloc(uprobes->target_count, sizeof(*by_group)); /* plus 1 */

	vec_for(range, &uprobes->ranges) {
		for (size_t i = range->first; i < range->first + range->count; i++) {
			const struct point *point = &uprobes->layout.points.items[i];
			size_t *known = &by_group[point->group == UINT32_MAX ? point->target
									     : point->group];
			struct unit *unit;

			if (point->flags & POINT_COUNTS_ONLY)
				continue;
			if (!*known) {
				vec_push(&governor->units)->binary = range->binary;
				*known = governor->units.count;
			}
			unit = &governor->units.items[*known - 1];
			*vec_push(&unit->points) = i;
			if (!(point->flags & POINT_ENTRY))
				continue;
			*vec_push(&unit->entries) = i;
			governor->unit_of[point->target] = *known - 1;
		}
	}
}

/* Classic probes have a link each in any case, and are far too slow to close needlessly. */
void units_build(struct governor *governor)
{
	struct uprobes *uprobes = governor->uprobes;
	size_t room =
		uprobes->kind == UPROBE_MULTI ? uprobes->layout.points.count / MAX_LINK_GROUPS : 0;
	size_t taken = 0;

	governor->unit_of = xcalloc(uprobes->target_count, sizeof(*governor->unit_of));
	governor->link_group_room = room;
	find_units(governor);
	vec_for(unit, &governor->units) {
		if (unit == governor->units.items || unit->binary != unit[-1].binary ||
		    taken > room) {
			add_link_group(governor, unit->binary, 0);
			taken = 0;
		}
		unit->link_group = uprobes->link_groups.count - 1;
		taken += unit->points.count;
	}
	vec_for(unit, &governor->units) {
		if (!uprobes->link_groups.items[unit->link_group].count)
			uprobes->link_groups.items[unit->link_group] =
				steady_points(governor, unit);
	}
	governor->first_burst_link_group = uprobes->link_groups.count;
	vec_for(range, &uprobes->ranges)
		add_link_group(governor, range->binary, GENERATIONS);
}

void units_clear(struct governor *governor)
{
	vec_for(unit, &governor->units) {
		vec_free(&unit->points);
		vec_free(&unit->entries);
	}
	vec_for(points, &governor->link_group_points)
		vec_free(points);
	vec_free(&governor->units);
	vec_free(&governor->link_group_points);
	vec_free(&governor->throttled);
	vec_free(&governor->met);
	free(governor->unit_of);
}

static const struct point *planned(const struct governor *governor, __u32 index)
{
	return &governor->uprobes->layout.points.items[index];
}

static unsigned int idle_kind(const struct point *entry)
{
	return HIT_IDLE + entry->hit_kind % INSN_CLASSES;
}

double unit_call_ns(const struct governor *governor, const struct unit *unit)
{
	const struct hit_cost *costs = governor->uprobes->hit_costs;
	bool has_exits = unit->points.count > unit->entries.count;

	return costs[planned(governor, unit->entries.items[0])->hit_kind].hit_ns +
	       (has_exits ? costs[INSN_RET].hit_ns : 0);
}

double unit_idle_ns(const struct governor *governor, const struct unit *unit)
{
	const struct point *point = planned(governor, counted_at(governor, unit->entries.items[0]));

	return governor->uprobes->hit_costs[idle_kind(point)].hit_ns;
}

/* The exits are ready first, so that no call begins that cannot end. */
void unit_set_mode(const struct governor *governor, const struct unit *unit, enum point_mode mode)
{
	struct point *live = governor->uprobes->points;

	vec_for(index, &unit->points) {
		uprobes_charge_point(governor->uprobes, *index);
		__atomic_store_n(&live[*index].mode, MAX(mode, POINT_CLOSING), __ATOMIC_RELEASE);
	}
	for (size_t i = 0; mode == POINT_LIVE && i < unit->points.count; i++)
		__atomic_store_n(&live[unit->points.items[i]].mode, mode, __ATOMIC_RELEASE);
	vec_for(index, &unit->entries) {
		const struct point *plan = planned(governor, *index);

		live[*index].hit_kind = mode == POINT_IDLE ? idle_kind(plan) : plan->hit_kind;
	}
}

void unit_begin_epoch(const struct governor *governor, const struct unit *unit, bool for_burst)
{
	struct point *live = governor->uprobes->points;

	vec_for(index, &unit->points)
		live[*index].epoch++;
	vec_for(index, &unit->entries) {
		__u32 func = planned(governor, *index)->target;

		live[*index].target =
			for_burst ? uprobes_burst_target(governor->uprobes, func) : func;
		if (for_burst &&
		    burst_rate(&unit->recent) * unit_call_ns(governor, unit) > WARM_LOAD) {
			struct func_counts *counts =
				&governor->uprobes->counts[live[*index].target];

			counts->warm_until = counts->runs + WARM_UP_CALLS;
		}
	}
}

void unit_throttle(struct governor *governor, struct unit *unit, const struct burst_count *trigger)
{
	unit_set_mode(governor, unit, POINT_IDLE);
	unit->is_throttled = governor->has_throttled = true;
	unit->recent = *trigger;
	if (governor->uprobes->kind == UPROBE_CLASSIC)
		governor->lingering_load += burst_rate(trigger) * unit_call_ns(governor, unit);
	unit->counted_in = unit->measured_in = 0;
	unit->peak_rate = unit->fast_ns = unit->slow_ns = 0;
	unit->cheap_bursts = 0;
	unit->has_rough_rate = false;
	unit->throttlings++;
	*vec_push(&governor->throttled) = unit;
	vec_for(index, &unit->entries) {
		struct throttled **func = &governor->funcs[planned(governor, *index)->target];

		*func = *func ?: xcalloc(1, sizeof(**func));
		extrapolation_begin(&(*func)->extrapolation, trigger);
		(*func)->unseen_since = governor->now;
	}
}

void unit_skip_to_now(const struct governor *governor, const struct unit *unit)
{
	vec_for(index, &unit->entries) {
		struct throttled *func = func_at(governor, *index);
		double work_ns = governor->now.work_ns - func->unseen_since.work_ns;
		double net_ns = moment_net_ns(&governor->now) - moment_net_ns(&func->unseen_since);

		/* A cost that is set too high must not make it seem that nothing went unseen. */
		extrapolation_skip(&func->extrapolation, fmax(net_ns, MIN_NET_SHARE * work_ns));
		func->unseen_since = governor->now;
	}
}

void unit_restore(struct governor *governor, struct unit *unit)
{
	unit_skip_to_now(governor, unit);
	vec_for(index, &unit->entries)
		extrapolation_end(&func_at(governor, *index)->extrapolation);
	vec_for(other, &governor->throttled) {
		if (*other == unit)
			*other = governor->throttled.items[--governor->throttled.count];
	}
	if (governor->reference == unit)
		governor->reference = NULL;
	unit->is_throttled = false;
	unit_begin_epoch(governor, unit, false);
}

static void replace(struct governor *governor, size_t link_group, struct point_range *range)
{
	range->generation =
		(range->generation & GENERATIONS) | (range->generation + 1) % GENERATIONS;
	governor->attach_err =
		scope_replace(governor->uprobes->scope, link_group, range) ?: governor->attach_err;
}

void units_relink(struct governor *governor, const struct units *units)
{
	AUTO_FREE bool *done = xcalloc(governor->first_burst_link_group, sizeof(*done));

	vec_for(unit, units) {
		size_t link_group = (*unit)->link_group;
		/* Another thread may be attaching the old points to a new process. */
		struct indices old = governor->link_group_points.items[link_group];
		struct point_range range;

		if (done[link_group])
			continue;
		done[link_group] = true;
		governor->link_group_points.items[link_group] = (struct indices){};
		range = steady_points(governor, *unit);
		replace(governor, link_group, &range);
		vec_free(&old);
	}
}

void units_link_burst(struct governor *governor, const struct binary *binary,
		      const struct indices *points, bool without_returns)
{
	size_t link_group = governor->first_burst_link_group;
	struct point_range range;

	while (governor->uprobes->link_groups.items[link_group].binary != binary)
		link_group++;
	range = governor->uprobes->link_groups.items[link_group];
	range.picks = points->items;
	range.count = points->count;
	range.without_returns = without_returns;
	replace(governor, link_group, &range);
}

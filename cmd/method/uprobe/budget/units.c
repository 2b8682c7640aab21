// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "method/uprobe/budget/units.h"

#include <math.h>

#include "host/cpus.h"
#include "method/uprobe/attach/scope.h"
#include "uprobe.skel.h"

/* Closing a link takes about 50 us of CPU time, and those of the hot ones must go within 20 ms. */
#define MAX_LINKED_FUNCS 400
/* The first calls after attaching meet page faults and cold caches. */
#define WARM_UP_CALLS 4

static struct point *planned(const struct units *units, __u32 point)
{
	return &units->uprobes->layout.points.items[point];
}

static size_t file_of(const struct uprobes *uprobes, const struct binary *binary)
{
	size_t file = 0;

	while (uprobes->ranges.items[file].binary != binary)
		file++;
	return file;
}

/* The point on that instruction of the function's file, or UINT32_MAX. */
static __u32 point_at(const struct uprobes *uprobes, __u32 func, __u64 offset)
{
	const struct point_range *range =
		&uprobes->ranges.items[file_of(uprobes, uprobes->funcs[func].plan->binary)];
	const __u64 *offsets = uprobes->layout.offsets.items + range->first;
	size_t i = lower_bound(n, range->count, offsets[n] < offset);

	return i < range->count && offsets[i] == offset ? range->first + i : UINT32_MAX;
}

static __u32 entry_of(const struct uprobes *uprobes, __u32 func)
{
	return point_at(uprobes, func, uprobes->funcs[func].plan->entry);
}

/* Functions that have probes in common are on or off together. */
static __u32 group_of(const struct units *units, __u32 func)
{
	__u32 group = planned(units, entry_of(units->uprobes, func))->group;

	return group == UINT32_MAX ? func : group;
}

static void add_point(struct func_unit *first, __u32 point)
{
	vec_for(known, &first->points) {
		if (*known == point)
			return;
	}
	*vec_push(&first->points) = point;
}

/* `first` is NULL for a new unit. */
static struct func_unit *add_func(struct units *units, __u32 index, struct func_unit *first)
{
	const struct uprobes *uprobes = units->uprobes;
	const struct probed_func *func = &uprobes->funcs[index];
	struct func_unit *unit = units->of_func[index] = xcalloc(1, sizeof(*unit));

	*unit = (struct func_unit){ { func->target->name, &unit->price, .level.every = 1,
				      .is_optional = !func->target->named },
				    units,
				    .func = index,
				    .entry = entry_of(uprobes, index) };
	*vec_push(&units->all) = unit;
	/* A classic probe has a link of its own anyway, and is slow to close. */
	if (uprobes->kind == UPROBE_MULTI)
		unit->throttle.file = func->plan->binary;
	if (first) {
		unit->throttle.next = first->throttle.next;
		first->throttle.next = &unit->throttle;
		first->throttle.is_optional &= unit->throttle.is_optional;
	}
	first = first ?: unit;
	add_point(first, unit->entry);
	if (func->pairing != PAIR_SITES)
		return first;
	vec_for(site, &func->plan->sites)
		add_point(first, point_at(uprobes, index, site->offset));
	vec_for(point, &func->plan->points)
		add_point(first, point_at(uprobes, index, point->offset));
	return first;
}

static struct point_range range_of(const struct units *units, const struct func_unit *unit,
				   const struct indices *points)
{
	return (struct point_range){ units->uprobes->funcs[unit->func].plan->binary,
				     .count = points->count, .picks = points->items };
}

/* An exit may be the entry of a function that is not in the unit, and must begin no call of it. */
static void set_modes(const struct func_unit *first, enum point_mode mode)
{
	vec_for(point, &first->points)
		__atomic_store_n(&first->units->uprobes->points[*point].mode, mode,
				 __ATOMIC_RELEASE);
}

void units_build(struct units *units, struct uprobes *uprobes)
{
	size_t count = uprobes->target_count;
	AUTO_FREE struct func_unit **by_group = xcalloc(count, sizeof(struct func_unit *));

	*units = (struct units){ uprobes, xcalloc(count, sizeof(struct func_unit *)),
				 .has_all = count <= MAX_LINKED_FUNCS,
				 .has_linked_group = xcalloc(count, sizeof(bool)) };
	for (__u32 i = 0; i < count; i++) {
		const struct probed_func *func = &uprobes->funcs[i];
		__u32 group;

		if (func->pairing == PAIR_LEFT_OUT || !(units->has_all || func->target->named))
			continue;
		group = group_of(units, i);
		by_group[group] = add_func(units, i, by_group[group]);
		if (!units->has_linked_group[group])
			*vec_push(&units->linked) = &by_group[group]->throttle;
		units->has_linked_group[group] = true;
	}
	vec_for(each, &units->linked) {
		struct func_unit *first = func_unit_of(*each);

		first->link_group = uprobes->link_groups.count;
		*vec_push(&uprobes->link_groups) = range_of(units, first, &first->points);
		set_modes(first, POINT_CLOSING);
		for_each_throttle(throttle, *each)
			unit_set_active(throttle, true);
	}
	units->first_burst_group = uprobes->link_groups.count;
	vec_for(range, &uprobes->ranges)
		*vec_push(&uprobes->link_groups) = (struct point_range){ .binary = range->binary };
}

struct func_unit *units_get(struct units *units, __u32 func)
{
	struct func_unit *unit = units->of_func[func];

	if (unit || units->uprobes->funcs[func].pairing == PAIR_LEFT_OUT ||
	    units->has_linked_group[group_of(units, func)])
		return unit;
	unit = add_func(units, func, NULL);
	unit->throttle.only_bursts = unit->throttle.level.in_bursts = true;
	return unit;
}

void units_clear(struct units *units)
{
	vec_for(unit, &units->all) {
		throttle_clear(&(*unit)->throttle);
		vec_free(&(*unit)->points);
		free(*unit);
	}
	vec_free(&units->all);
	vec_free(&units->linked);
	vec_free(&units->burst_points);
	free(units->of_func);
	free(units->has_linked_group);
}

/* The point whose hits are its calls in a burst that only counts. */
static __u32 count_point_of(const struct func_unit *unit)
{
	return unit->units->uprobes->funcs[unit->func].counted_at;
}

static unsigned int idle_kind(const struct func_unit *unit)
{
	return HIT_IDLE + planned(unit->units, count_point_of(unit))->hit_kind % INSN_CLASSES;
}

void unit_refresh(struct throttle *first)
{
	struct units *units = func_unit_of(first)->units;
	struct uprobes *uprobes = units->uprobes;
	const struct hit_cost *costs = uprobes->hit_costs;

	for_each_throttle(throttle, first) {
		struct func_unit *unit = func_unit_of(throttle);
		const struct point *counted = planned(units, count_point_of(unit));
		double call_ns = costs[planned(units, unit->entry)->hit_kind].hit_ns;

		if (uprobes->funcs[unit->func].pairing == PAIR_SITES)
			call_ns += costs[INSN_RET].hit_ns;
		unit->price.counting_ns = costs[idle_kind(unit)].hit_ns;
		unit->price.measuring_ns = fmax(call_ns - unit->price.counting_ns, 0);
		throttle->cost_ns += uprobes_charge_point(uprobes, count_point_of(unit));
		if (unit->is_counting)
			throttle->unrecorded += growth(unit->known_hits, counted->hits);
		unit->known_hits = counted->hits;
		vec_for(point, &unit->points)
			first->cost_ns += uprobes_charge_point(uprobes, *point);
	}
}

double units_hit_ns(const struct units *units)
{
	const struct uprobes *uprobes = units->uprobes;
	double hit_ns = 1;

	for (unsigned int kind = 0; !units->only_counts && kind < HIT_KINDS; kind++)
		hit_ns = fmax(hit_ns, uprobes->hit_costs[kind].hit_ns);
	vec_for(point, &units->burst_points)
		hit_ns = fmax(hit_ns, uprobes->hit_costs[uprobes->points[*point].hit_kind].hit_ns);
	return hit_ns;
}

__u64 unit_runs(struct throttle *throttle)
{
	const struct func_unit *unit = func_unit_of(throttle);

	return unit->units->uprobes->counts[unit->func].runs + throttle->unrecorded;
}

static __s64 open_calls(const struct func_unit *unit)
{
	const volatile struct func_counts *counts = &unit->units->uprobes->counts[unit->func];

	if (!(planned(unit->units, unit->entry)->flags & POINT_OPENS))
		return 0;
	return (__s64)(counts->runs - counts->ended - counts->no_exit - counts->table_full);
}

bool unit_has_open_runs(struct throttle *throttle)
{
	return open_calls(func_unit_of(throttle)) > func_unit_of(throttle)->open_before;
}

void unit_set_active(struct throttle *throttle, bool active)
{
	const struct func_unit *unit = func_unit_of(throttle);
	__u8 *mode = &unit->units->uprobes->points[unit->entry].mode;

	if (*mode != POINT_IDLE)
		__atomic_store_n(mode, active ? POINT_LIVE : POINT_CLOSING, __ATOMIC_RELEASE);
}

/* A link that is still being closed may have the same points, so the hits of only one count. */
static int replace(struct units *units, size_t link_group, struct point_range range)
{
	range.generation = ++units->generation;
	return scope_replace(units->uprobes->scope, link_group, &range);
}

/* On the target's CPU, since a busy neighbour on its core can make a hit twice as long. */
static void time_idle_hits(const struct units *units, const struct throttles *chosen)
{
	struct affinity allowed = affinity_get();
	bool is_timed[HIT_KINDS] = {};

	affinity_pin((int)units->uprobes->skel->bss->last_cpu);
	vec_for(first, chosen) {
		for_each_throttle(throttle, *first) {
			unsigned int kind = idle_kind(func_unit_of(throttle));

			if (!is_timed[kind])
				uprobes_time_idle_hit(units->uprobes, kind);
			is_timed[kind] = true;
		}
	}
	affinity_set(&allowed);
}

static void prepare_to_count(struct units *units, struct throttle *first)
{
	set_modes(func_unit_of(first), POINT_IDLE);
	for_each_throttle(throttle, first) {
		struct func_unit *unit = func_unit_of(throttle);

		unit->is_counting = true;
		units->uprobes->points[count_point_of(unit)].hit_kind = idle_kind(unit);
		*vec_push(&units->burst_points) = count_point_of(unit);
	}
}

/* Calls that began in an earlier epoch may have ended without a probe. */
static void prepare_to_measure(struct units *units, struct throttle *first, bool warms_up)
{
	struct point *live = units->uprobes->points;

	units->epoch++;
	vec_for(point, &func_unit_of(first)->points) {
		live[*point].epoch = units->epoch;
		live[*point].hit_kind = planned(units, *point)->hit_kind;
	}
	set_modes(func_unit_of(first), POINT_CLOSING);
	for_each_throttle(throttle, first) {
		struct func_unit *unit = func_unit_of(throttle);
		struct func_counts *counts = &units->uprobes->counts[unit->func];

		unit->is_counting = false;
		unit->open_before = open_calls(unit);
		counts->warm_until = warms_up ? counts->runs + WARM_UP_CALLS : 0;
	}
}

int units_put_on(struct units *units, const struct throttles *chosen, const struct burst *burst)
{
	struct func_unit *first = func_unit_of(chosen->items[0]);
	struct point_range range;

	if (!burst || burst->measures)
		prepare_to_measure(units, &first->throttle, burst);
	if (!burst)
		return replace(units, first->link_group, range_of(units, first, &first->points));
	units->only_counts = !burst->measures;
	if (burst->measures) {
		vec_for(point, &first->points)
			*vec_push(&units->burst_points) = *point;
	} else {
		time_idle_hits(units, chosen);
		vec_for(unit, chosen)
			prepare_to_count(units, *unit);
	}
	range = range_of(units, first, &units->burst_points);
	range.without_returns = units->only_counts;
	units->burst_group = units->first_burst_group + file_of(units->uprobes, range.binary);
	return replace(units, units->burst_group, range);
}

/* The keeper is asked only once, since the hits go on while each request waits for a CPU. */
void units_take_off(const struct throttles *chosen)
{
	struct units *units = func_unit_of(chosen->items[0])->units;
	const struct point_range *linked = units->uprobes->link_groups.items;
	struct indices groups = {};

	vec_for(first, chosen) {
		const struct func_unit *unit = func_unit_of(*first);

		set_modes(unit, POINT_IDLE);
		if (units->uprobes->kind == UPROBE_CLASSIC)
			units->lingering_load += unit_counting_load(*first);
		if (!(*first)->only_bursts && linked[unit->link_group].count)
			*vec_push(&groups) = unit->link_group;
	}
	if (!groups.count) {
		*vec_push(&groups) = units->burst_group;
		units->burst_points.count = 0;
		units->only_counts = false;
	}
	scope_empty(units->uprobes->scope, &groups);
	vec_free(&groups);
}

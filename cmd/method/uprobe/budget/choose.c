// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * What the next burst is for. A unit's load is what its probes would cost, as a share of the net
 * time. Taking the probes' cost off a burst's time is only as good as calibration, so it serves for
 * light loads. Heavy units are counted beside the reference, a light one whose rate is known from
 * bursts of its own, and its calls tell how much work was done.
 */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/uprobe/budget/state.h"

/* The loads that one burst may have. */
#define LIGHT_LOAD 0.3
#define PACED_LOAD 4.0
#define MEASURED_LOAD 0.5
/* A unit above this is counted beside the reference. One that is far below would make a poor one.
 */
#define HEAVY_LOAD 0.1
#define MIN_REFERENCE_LOAD 0.02
#define MAX_REFERENCE_LOAD 0.4
#define ENOUGH_PACINGS 3
#define MAX_UNITS 64
#define MIN_WEIGHT 0.1
#define MIN_ROUGH_CALLS 4
/* For each unit. A rough count should span a whole batch of a server's work, with its replies. */
#define ROUGH_CALLS 64

/* Bursts are sized so that every unit could have one in about this much time. */
#define ROUND_NS (1.0 * NS_PER_S)
/* A server works in batches, and a burst should span several. */
#define MIN_COUNT_NS (2.0 * NS_PER_MS)
#define MIN_LIGHT_COUNT_NS (12.0 * NS_PER_MS)
#define MAX_COUNT_NS (20.0 * NS_PER_MS)
#define MAX_BURST_COST_NS (8.0 * NS_PER_MS)
#define MAX_LONE_BURST_COST_NS (2.0 * NS_PER_MS)
#define MIN_MEASURED_CALLS (WARM_UP_CALLS + 24)

static const double shares[BURST_KINDS] = {
	[BURST_COUNT] = 0.6, [BURST_REFERENCE] = 0.2, [BURST_MEASURE] = 0.2
};

static double idle_load(const struct governor *governor, const struct unit *unit)
{
	return burst_rate(&unit->recent) * unit_idle_ns(governor, unit);
}

static bool can_pace(const struct governor *governor, const struct unit *unit, double slack)
{
	double load = idle_load(governor, unit);

	return unit->entries.count == 1 && load >= MIN_REFERENCE_LOAD / slack &&
	       load <= MAX_REFERENCE_LOAD * slack &&
	       !(governor->uprobes->layout.points.items[unit->entries.items[0]].flags &
		 POINT_LOOPS);
}

/*
 * A reference must run once for each piece of work, as many functions do, so it is known by its
 * twins. One that also runs once for each batch will not do, since probes make a server's batches
 * longer. Where only rough rates are known, the cheapest is tried.
 */
static double fitness(const struct governor *governor, const struct unit *unit)
{
	return (1 + unit->twins) * (unit->counted_in ? burst_rate(&unit->recent)
						     : 1e-12 / unit_idle_ns(governor, unit));
}

static bool is_candidate(const struct governor *governor, const struct unit *unit)
{
	return unit->counted_in ? can_pace(governor, unit, 1)
				: !governor->reference && can_pace(governor, unit, 8);
}

static void choose_reference(struct governor *governor)
{
	struct unit *kept = governor->reference;
	struct unit *best = NULL;
	double to_beat = 0;
	size_t heavy = 0;

	if (kept && (!kept->counted_in || can_pace(governor, kept, 1.5))) {
		best = kept;
		to_beat = kept->counted_in ? 3 * fitness(governor, kept) : INFINITY;
	}
	governor->reference = best;
	vec_for(unit, &governor->throttled) {
		heavy += idle_load(governor, *unit) > HEAVY_LOAD;
		if (is_candidate(governor, *unit) && fitness(governor, *unit) > to_beat) {
			best = *unit;
			to_beat = fitness(governor, best);
		}
	}
	governor->reference =
		best && heavy > (idle_load(governor, best) > HEAVY_LOAD) ? best : NULL;
	if (governor->reference != kept) {
		governor->pacing = (struct burst_count){};
		governor->pacings = 0;
	}
}

static bool has_known_rate(const struct unit *unit)
{
	return unit->counted_in || unit->has_rough_rate;
}

static bool needs_measuring(const struct governor *governor)
{
	return governor->uprobes->measuring || governor->uprobes->store.settings.dimensions;
}

/*
 * A count beside the reference has the error of the reference's rate. The more units there are to
 * take turns, the longer such a count stands, so the more bursts that rate must rest on.
 */
static bool is_pace_known(const struct governor *governor)
{
	return governor->pacing.runs &&
	       governor->pacings >= MIN(governor->throttled.count / 2, ENOUGH_PACINGS);
}

/* The kind that is furthest behind its share. A burst that measures is sized by a known rate. */
static enum burst_kind choose_kind(struct governor *governor)
{
	double *spent_ns = governor->burst.spent_ns;
	bool wanted[BURST_KINDS] = { true, governor->reference != NULL, false };
	enum burst_kind best = BURST_COUNT;

	if (governor->reference && !is_pace_known(governor))
		return BURST_REFERENCE;
	vec_for(unit, &governor->throttled)
		wanted[BURST_MEASURE] |= needs_measuring(governor) && has_known_rate(*unit);
	for (enum burst_kind kind = 0; kind < BURST_ROUGH; kind++) {
		double share_ns = spent_ns[BURST_COUNT] / shares[BURST_COUNT] * shares[kind];

		if (!wanted[kind])
			spent_ns[kind] = fmax(spent_ns[kind], share_ns);
		else if (spent_ns[kind] / shares[kind] < spent_ns[best] / shares[best])
			best = kind;
	}
	return best;
}

static int compare_rates(const struct unit *a, const struct unit *b)
{
	return COMPARE(burst_rate(&b->recent), burst_rate(&a->recent));
}

static int compare_urgencies(const void *left, const void *right)
{
	const struct unit *a = *(struct unit *const *)left;
	const struct unit *b = *(struct unit *const *)right;

	return COMPARE(b->urgency, a->urgency) ?: compare_rates(a, b);
}

/* A unit's turn comes sooner the longer it has waited, and the more calls it has. Those that have
 * no figure yet go first. */
static void sort_by_urgency(struct governor *governor, bool to_measure)
{
	double top_rate = 0;

	vec_for(unit, &governor->throttled)
		top_rate = fmax(top_rate, burst_rate(&(*unit)->recent));
	vec_for(each, &governor->throttled) {
		struct unit *unit = *each;
		__u64 last = to_measure ? unit->measured_in : unit->counted_in;
		double weight = MIN_WEIGHT + (top_rate ? burst_rate(&unit->recent) / top_rate : 0);

		unit->urgency =
			last ? weight * (double)(governor->burst.number + 1 - last) : INFINITY;
		if (!to_measure &&
		    !extrapolation_has_enough(
			    &func_at(governor, unit->entries.items[0])->extrapolation))
			unit->urgency = INFINITY;
		if (to_measure && !has_known_rate(unit))
			unit->urgency = 0;
	}
	vec_sort(&governor->throttled, compare_urgencies);
}

static bool is_paced(const struct governor *governor, const struct unit *unit)
{
	return governor->reference && unit->binary == governor->reference->binary &&
	       idle_load(governor, unit) > HEAVY_LOAD;
}

static void limit_count(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	const struct unit *first = burst->units.items[0];
	double load = 0;
	bool is_blind;

	vec_for(unit, &governor->throttled)
		load += idle_load(governor, *unit);
	burst->exposure_ns =
		shares[BURST_COUNT] * account_limit(&governor->account) * ROUND_NS / load;
	if (burst->kind == BURST_REFERENCE || !is_paced(governor, first))
		burst->exposure_ns = fmax(burst->exposure_ns, MIN_LIGHT_COUNT_NS);
	burst->exposure_ns = fmin(fmax(burst->exposure_ns, MIN_COUNT_NS), MAX_COUNT_NS);
	/* A unit of unknown rate may be far too hot for its burst to be of use. */
	is_blind = !has_known_rate(first) && !first->retries && !is_paced(governor, first);
	burst->allowance_ns = governor->throttled.count > 1 && !is_blind ? MAX_BURST_COST_NS
									 : MAX_LONE_BURST_COST_NS;
}

/* The unit that has waited longest, and as many like it as fit. */
static void choose_counted(struct governor *governor)
{
	struct units *chosen = &governor->burst.units;
	double load = 0;
	bool paced = false;

	sort_by_urgency(governor, false);
	vec_for(unit, &governor->throttled) {
		if (*unit == governor->reference)
			continue;
		if (!chosen->count)
			paced = is_paced(governor, *unit);
		else if ((*unit)->binary != chosen->items[0]->binary ||
			 is_paced(governor, *unit) != paced || chosen->count == MAX_UNITS ||
			 load + idle_load(governor, *unit) > (paced ? PACED_LOAD : LIGHT_LOAD))
			continue;
		load += idle_load(governor, *unit);
		*vec_push(chosen) = *unit;
	}
	if (paced)
		*vec_push(chosen) = governor->reference;
}

/*
 * A light load also keeps hot callees out of a caller's burst. Fewer calls are measured where fewer
 * are made, so that the times of a run weigh about as their calls do.
 */
static void choose_measured(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	const struct unit *first;
	double load = 0;

	sort_by_urgency(governor, true);
	first = governor->throttled.items[0];
	vec_for(unit, &governor->throttled) {
		double own = burst_rate(&(*unit)->recent) * unit_call_ns(governor, *unit);

		if (*unit != first &&
		    ((*unit)->binary != first->binary || !has_known_rate(*unit) ||
		     burst->units.count == MAX_UNITS || load + own > MEASURED_LOAD))
			continue;
		load += own;
		*vec_push(&burst->units) = *unit;
	}
	burst->exposure_ns = MAX_COUNT_NS;
	burst->allowance_ns = fmin(shares[BURST_MEASURE] * account_limit(&governor->account) *
					   ROUND_NS / (double)governor->throttled.count,
				   MAX_LONE_BURST_COST_NS);
	if (burst->units.count == 1 && first->peak_rate)
		burst->allowance_ns *= burst_rate(&first->recent) / first->peak_rate;
	burst->allowance_ns =
		fmax(burst->allowance_ns, (double)burst->units.count * MIN_MEASURED_CALLS *
						  unit_call_ns(governor, first));
	burst->allowance_ns = fmin(burst->allowance_ns, MAX_BURST_COST_NS);
}

/* Returns whether there are enough for one. */
static bool choose_rough_count(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	double round_ns = 0;

	vec_for(unit, &governor->throttled) {
		if ((*unit)->has_rough_rate || (*unit)->counted_in ||
		    (burst->units.count && (*unit)->binary != burst->units.items[0]->binary))
			continue;
		*vec_push(&burst->units) = *unit;
		round_ns += unit_idle_ns(governor, *unit);
	}
	if (burst->units.count < MIN_ROUGH_CALLS) {
		burst->units.count = 0;
		return false;
	}
	burst->kind = BURST_ROUGH;
	burst->exposure_ns = MAX_COUNT_NS;
	burst->allowance_ns = fmax(ROUGH_CALLS * round_ns, MAX_LONE_BURST_COST_NS);
	return true;
}

void burst_choose(struct governor *governor)
{
	struct burst *burst = &governor->burst;

	burst->units.count = 0;
	if (choose_rough_count(governor))
		return;
	choose_reference(governor);
	burst->kind = choose_kind(governor);
	if (burst->kind == BURST_MEASURE) {
		choose_measured(governor);
		return;
	}
	if (burst->kind == BURST_REFERENCE)
		*vec_push(&burst->units) = governor->reference;
	else
		choose_counted(governor);
	limit_count(governor);
}

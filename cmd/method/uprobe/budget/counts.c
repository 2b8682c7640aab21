// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* What is learnt from a burst that counts: the time that it stands for, and its units' rates. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/uprobe/budget/state.h"
#include "uprobe.skel.h"

#define MIN_EXPOSURE_NS (100.0 * NS_PER_US)
/* Less work without probes than this does not show how often the target switches context. */
#define MIN_FREE_NS (1.0 * NS_PER_MS)
/* The work clock and the elapsed time are read a little apart. */
#define CLOCK_SLACK 1.1
/*
 * What the work clock really costs, as multiples of what it costs in calibration, in warm caches.
 */
#define MIN_CLOCK_COST 0.25
#define MAX_CLOCK_COST 3.0
/* What is left of earlier bursts in a unit's rate, and in the reference's, after each new one. */
#define RECENT_FADE 0.7
#define PACING_FADE 0.9
#define MIN_REFERENCE_CALLS 8
/* How far the reference's share of the work may differ between its own bursts and the others. */
#define REFERENCE_DOUBT 0.05
#define MAX_RETRIES 2
/* Of a burst of the reference, as a multiple of what its own hits cost. */
#define MAX_PACE_COST 1.5
#define CHEAP_BURSTS 2U
#define MAX_BACKOFF 5U

static __u64 hits_for(const struct governor *governor, __u32 entry)
{
	return governor->uprobes->layout.points.items[counted_at(governor, entry)].hits;
}

static double calls_at(const struct governor *governor, __u32 entry)
{
	return (double)(hits_for(governor, entry) - func_at(governor, entry)->hits_before);
}

void counts_begin(struct governor *governor)
{
	vec_for(unit, &governor->burst.units) {
		vec_for(entry, &(*unit)->entries)
			func_at(governor, *entry)->hits_before = hits_for(governor, *entry);
		unit_skip_to_now(governor, *unit);
	}
}

static struct burst_count exposure_in_cpu_time(const struct governor *governor, double work_ns)
{
	struct burst_count burst = burst_in_cpu_time(0, work_ns, burst_cost_ns(governor));
	struct switching switching = {
		.seen = (double)(governor->now.switches - governor->burst.began.switches),
		.each_ns = governor->clock.threads.turn_ns,
	};

	if (governor->free_ns < MIN_FREE_NS)
		return burst;
	switching.usual_rate = governor->free_switches / governor->free_ns;
	burst_allow_for_switches(&burst, &switching, burst_cost_ns(governor));
	return burst;
}

/*
 * The time that the burst stands for, by taking the probes' cost off. Where other threads ran than
 * those that were slowed, the family's CPU time says nothing about these, and elapsed time must do.
 */
static struct burst_count exposure_by_cost(struct governor *governor)
{
	const struct uprobe_bpf__bss *shared = governor->uprobes->skel->bss;
	const struct moment *began = &governor->burst.began;
	double elapsed_ns = (double)(governor->now.elapsed_ns - began->elapsed_ns);
	double work_ns = governor->now.work_ns - began->work_ns;
	double threads = (double)shared->burst_threads;
	struct burst_count burst;

	if (!threads || (work_clock_is_cpu_time(&governor->clock) &&
			 work_ns <= CLOCK_SLACK * threads * elapsed_ns))
		return exposure_in_cpu_time(governor, work_ns);
	burst = burst_in_elapsed_time(0, elapsed_ns, burst_cost_ns(governor) / threads,
				      cpu_is_saturated(&governor->saturation, shared->last_cpu));
	burst_scale(&burst, governor->work_pace);
	return burst;
}

/* The work clock has taken its own cost off already. */
static void allow_for_clock(const struct governor *governor, struct burst_count *exposure)
{
	double cost_ns = governor->now.clock_cost_ns - governor->burst.began.clock_cost_ns;

	exposure->min_ns -= (MAX_CLOCK_COST - 1) * cost_ns;
	exposure->max_ns += (1 - MIN_CLOCK_COST) * cost_ns;
}

/* The reference is believed as long as the probes' cost can explain what it says. */
static void exposure_by_reference(const struct governor *governor, struct burst_count *exposure)
{
	const struct burst_count *pacing = &governor->pacing;
	double calls = calls_at(governor, governor->reference->entries.items[0]);
	double slack_ns = (exposure->max_ns - exposure->min_ns) / 2;
	struct burst_count paced = *pacing;

	if (calls < MIN_REFERENCE_CALLS || pacing->runs < MIN_REFERENCE_CALLS)
		return;
	burst_scale(&paced, calls / pacing->runs);
	paced.min_ns *= 1 - REFERENCE_DOUBT;
	paced.max_ns *= 1 + REFERENCE_DOUBT;
	if (paced.min_ns > 0 && paced.max_ns > exposure->min_ns - slack_ns &&
	    paced.min_ns < exposure->max_ns + slack_ns)
		*exposure = paced;
}

static void count_twins(const struct governor *governor)
{
	const struct units *units = &governor->burst.units;

	vec_for(unit, units) {
		double calls = calls_at(governor, (*unit)->entries.items[0]);
		unsigned int twins = 0;

		for (size_t i = 0; calls >= MIN_REFERENCE_CALLS && i < units->count; i++)
			twins += units->items[i] != *unit &&
				 calls_at(governor, units->items[i]->entries.items[0]) == calls;
		(*unit)->twins = MAX((*unit)->twins, twins);
	}
}

/* Whether the unit's count is worth another try. The reference's should have met no other probes.
 */
static bool is_spoilt(const struct governor *governor, const struct unit *unit,
		      const struct burst_count *count)
{
	double own_ns = calls_at(governor, unit->entries.items[0]) * unit_idle_ns(governor, unit);

	if (governor->burst.kind == BURST_REFERENCE)
		return burst_cost_ns(governor) > MAX_PACE_COST * own_ns;
	/* One that has proved hotter than it seemed may yet get a reference. */
	return burst_is_vague(count) &&
	       (governor->burst.units.count > 1 ||
		(governor->throttled.count > 1 && !unit->counted_in && !unit->retries));
}

static void take_count(struct governor *governor, struct unit *unit, struct burst_count count)
{
	bool is_retried = is_spoilt(governor, unit, &count) && unit->retries < MAX_RETRIES;
	double calls = 0;

	unit->retries = is_retried ? unit->retries + 1 : 0;
	vec_for(entry, &unit->entries) {
		count.runs = calls_at(governor, *entry);
		if (!is_retried)
			extrapolation_add(&func_at(governor, *entry)->extrapolation, &count);
		calls += count.runs;
	}
	count.runs = calls;
	burst_pool(&unit->recent, unit->counted_in && !is_retried ? RECENT_FADE : 0, &count);
	if (is_retried)
		return;
	if (unit == governor->reference) {
		burst_pool(&governor->pacing, PACING_FADE, &count);
		governor->pacings++;
	}
	unit->peak_rate = fmax(unit->peak_rate, burst_rate(&unit->recent));
	unit->counted_in = governor->burst.number;
	burst_pool(&unit->calm, unit->cheap_bursts ? 1 : 0, &count);
	unit->cheap_bursts = watch_has_room(governor, unit, unit->calm.runs, unit->calm.exposure_ns)
				     ? unit->cheap_bursts + 1
				     : 0;
}

/* One that still runs may go on for long. The others most likely stopped with the rush. */
static void take_rough_rates(struct governor *governor, struct unit *unit, struct burst_count count)
{
	double floor_ns = MIN_NET_SHARE * burst_cost_ns(governor);
	double calls = 0;

	count.exposure_ns = fmax(count.exposure_ns, floor_ns);
	count.min_ns = fmax(count.min_ns, floor_ns / 4);
	vec_for(entry, &unit->entries) {
		calls += count.runs = calls_at(governor, *entry);
		extrapolation_confirm(&func_at(governor, *entry)->extrapolation, &count);
	}
	unit->recent = count;
	unit->recent.runs = calls;
	unit->has_rough_rate = true;
}

/* A rough count's rates have one error in common, which the first count of a busy unit shows. */
static void rescale_rough_rates(struct governor *governor, double factor)
{
	vec_for(unit, &governor->throttled) {
		if (!(*unit)->counted_in && (*unit)->has_rough_rate)
			(*unit)->recent.exposure_ns /= factor;
	}
}

void counts_take(struct governor *governor)
{
	const struct burst *burst = &governor->burst;
	struct burst_count exposure = exposure_by_cost(governor);
	bool is_paced = burst->kind == BURST_COUNT &&
			burst->units.items[burst->units.count - 1] == governor->reference;
	double rough_rate = burst->kind == BURST_REFERENCE && !governor->reference->counted_in
				    ? burst_rate(&governor->reference->recent)
				    : 0;

	allow_for_clock(governor, &exposure);
	count_twins(governor);
	if (is_paced)
		exposure_by_reference(governor, &exposure);
	log_debug("a burst over %zu functions has cost %.0f us, and stands for %.0f us",
		  burst->points.count, burst_cost_ns(governor) / NS_PER_US,
		  exposure.exposure_ns / NS_PER_US);
	vec_for(unit, &burst->units) {
		vec_for(entry, &(*unit)->entries)
			func_at(governor, *entry)->counted += (__u64)calls_at(governor, *entry);
		if (governor->is_ending && (*unit)->counted_in)
			continue;
		if (burst->kind == BURST_ROUGH)
			take_rough_rates(governor, *unit, exposure);
		else if (exposure.max_ns >= MIN_EXPOSURE_NS &&
			 !(is_paced && *unit == governor->reference))
			take_count(governor, *unit, exposure);
	}
	if (rough_rate && governor->pacing.runs >= MIN_REFERENCE_CALLS)
		rescale_rough_rates(governor, burst_rate(&governor->pacing) / rough_rate);
}

/*
 * One that has been throttled before must prove for longer that it is cheap. It is taken to make
 * one more call than was seen, since a short burst often sees none.
 */
void counts_restore_cheap(struct governor *governor)
{
	struct units restored = {};

	vec_for(unit, &governor->burst.units) {
		if ((*unit)->cheap_bursts < CHEAP_BURSTS
						    << MIN((*unit)->throttlings - 1, MAX_BACKOFF) ||
		    !watch_has_room(governor, *unit, (*unit)->calm.runs + 1,
				    (*unit)->calm.exposure_ns))
			continue;
		unit_restore(governor, *unit);
		watch_admit(governor, *unit);
		*vec_push(&restored) = *unit;
	}
	units_relink(governor, &restored);
	vec_for(unit, &restored)
		unit_set_mode(governor, *unit, POINT_LIVE);
	vec_free(&restored);
}

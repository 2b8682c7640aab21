// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The course of one burst: waiting for its turn, attaching, and ending it in time. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/ticker.h"
#include "host/cpus.h"
#include "method/uprobe/attach/scope.h"
#include "method/uprobe/budget/state.h"
#include "uprobe.skel.h"

#define LOOK_NS (300 * NS_PER_US)
/* A target that does not run is looked at again after about this long. */
#define IDLE_WAIT_NS (20 * NS_PER_MS)
/* After a rush, the target catches up and the links are closed. */
#define SETTLING_NS (20.0 * NS_PER_MS)
#define LINGERING_LOOK_NS (10.0 * NS_PER_MS)
#define MAX_WAIT_NS NS_PER_S
/* A burst that is due this soon begins at once, which saves waking up again. */
#define EARLY_SHARE 0.2
#define MIN_WAIT_NS (100 * NS_PER_US)
#define MAX_OPEN_NS (250 * NS_PER_MS)
#define MAX_CLOSING_NS NS_PER_S
/* The calls that are open at its end may cost this much more to wait for. */
#define CLOSING_ALLOWANCE_NS (2.0 * NS_PER_MS)
/* A timer is not set again for the last bit of a limit. */
#define NEARLY 0.75
/* Links that are still being closed. A classic one holds up every attachment meanwhile. */
#define MAX_BACKLOG 64
#define CLASSIC_CLOSE_NS (30.0 * NS_PER_MS)
/* More than this went into other work, such as closing the links of a rush, and no kind pays for
 * it. */
#define MAX_BILLED_NS (12.0 * NS_PER_MS)
/* Of the budget, what a precise work clock may cost between bursts. */
#define CLOCK_SHARE 0.05
#define LOOK_ATTEMPTS 3
#define MAX_HITS_IN_LOOK 16
#define MAX_UNCHARGED_NS (300.0 * NS_PER_US)
/* Links that are being closed still trap for a while. A burst is put off so often for them. */
#define MAX_DEFERRALS 4

/* The hits must belong to the time, which they do not if this thread was preempted in between. */
static void look_at_clocks(struct governor *governor)
{
	const volatile __u64 *all_hits = &governor->uprobes->skel->bss->all_hits;

	for (int attempt = 0; attempt < LOOK_ATTEMPTS; attempt++) {
		__u64 before = *all_hits;

		work_clock_read(&governor->clock);
		vec_for(index, &governor->burst.points)
			uprobes_charge_point(governor->uprobes, *index);
		if (*all_hits - before <= MAX_HITS_IN_LOOK)
			break;
	}
	/* Other probes slow the target too. */
	if (governor->burst.phase != PHASE_WAITING &&
	    governor_uncharged_ns(governor) > MAX_UNCHARGED_NS)
		uprobes_charge_all(governor->uprobes);
	governor_tick(governor);
}

static __s64 open_calls(const struct governor *governor)
{
	const struct uprobes *uprobes = governor->uprobes;
	__s64 open = 0;

	vec_for(index, &governor->burst.points) {
		const struct point *point = &uprobes->points[*index];
		const volatile struct func_counts *counts = &uprobes->counts[point->target];

		if (point->flags & POINT_OPENS)
			open += (__s64)(counts->runs - counts->ended - counts->no_exit -
					counts->table_full);
	}
	return open;
}

/* On the target's CPU, since a busy neighbour on its core can make a hit twice as long. */
static void time_idle_hits(struct governor *governor)
{
	struct affinity allowed = affinity_get();
	bool timed[HIT_KINDS] = {};

	affinity_pin((int)governor->uprobes->skel->bss->last_cpu);
	vec_for(index, &governor->burst.points) {
		unsigned int kind = governor->uprobes->points[*index].hit_kind;

		if (!timed[kind])
			uprobes_time_idle_hit(governor->uprobes, kind);
		timed[kind] = true;
	}
	affinity_set(&allowed);
}

/* Wakes the main thread when the burst should be at one of its limits. */
static void await_limit(struct governor *governor)
{
	const struct burst *burst = &governor->burst;
	double passed_ns = (double)(governor->now.elapsed_ns - burst->began.elapsed_ns);
	double left_ns =
		burst->exposure_ns - (moment_net_ns(&governor->now) - moment_net_ns(&burst->began));

	governor_set_alarm(governor, burst->allowance_ns - burst_cost_ns(governor), burst->hit_ns);
	ticker_once(governor->timer_fd,
		    (__u64)fmax((left_ns + fmin(left_ns * burst->load, burst->allowance_ns)) /
					fmax(governor->pace, 1),
				passed_ns / 4) +
			    MIN_WAIT_NS);
}

static void gather_points(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	bool measures = burst->kind == BURST_MEASURE;
	double rate = 0;

	burst->points.count = 0;
	burst->load = 0;
	vec_for(unit, &burst->units) {
		const struct indices *points = measures ? &(*unit)->points : &(*unit)->entries;
		double own = burst_rate(&(*unit)->recent);

		vec_for(index, points)
			*vec_push(&burst->points) =
				measures ? *index : counted_at(governor, *index);
		burst->load += own * (measures ? unit_call_ns : unit_idle_ns)(governor, *unit);
		rate += own * (measures && points->count > (*unit)->entries.count ? 2 : 1);
	}
	burst->hit_ns = rate ? burst->load / rate : governor->max_hit_ns;
}

static void begin(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	struct uprobe_bpf__bss *shared = governor->uprobes->skel->bss;
	__u64 attach_ns;

	burst->spent_before_ns = governor->account.spent_ns;
	burst_choose(governor);
	gather_points(governor);
	if (burst->kind != BURST_MEASURE)
		time_idle_hits(governor);
	attach_ns = scope_keeper_cpu_ns(governor->uprobes->scope);
	units_link_burst(governor, burst->units.items[0]->binary, &burst->points,
			 burst->kind != BURST_MEASURE);
	burst->attach_ns = (double)growth(attach_ns, scope_keeper_cpu_ns(governor->uprobes->scope));
	for (size_t i = 0; burst->kind == BURST_MEASURE && i < burst->units.count; i++)
		unit_begin_epoch(governor, burst->units.items[i], true);
	burst->open_before = open_calls(governor);
	for (size_t i = 0; burst->kind == BURST_MEASURE && i < burst->units.count; i++)
		unit_set_mode(governor, burst->units.items[i], POINT_LIVE);
	shared->burst_threads = 0;
	shared->burst = ++burst->number;
	look_at_clocks(governor);
	counts_begin(governor);
	burst->began = governor->now;
	burst->ends_by_ns = governor->now.elapsed_ns + MAX_OPEN_NS;
	burst->phase = PHASE_OPEN;
	await_limit(governor);
}

void burst_await_turn(struct governor *governor, double at_least_ns)
{
	double wait_ns = (governor->burst.due_ns - governor->base_ns) / governor->pace;

	wait_ns = fmin(governor->throttled.count ? wait_ns : INFINITY,
		       work_clock_patience_ns(&governor->clock));
	if (governor->lingering_load)
		wait_ns = at_least_ns = LINGERING_LOOK_NS;
	governor->burst.phase = PHASE_WAITING;
	ticker_once(governor->timer_fd, (__u64)fmin(fmax(wait_ns, at_least_ns), MAX_WAIT_NS));
}

/* Closing the link will cost about as much as attaching it did. */
static void finish(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	double spent_ns;

	units_link_burst(governor, burst->units.items[0]->binary, &(struct indices){}, false);
	if (burst->kind != BURST_MEASURE)
		counts_restore_cheap(governor);
	look_at_clocks(governor);
	spent_ns = governor->account.spent_ns - burst->spent_before_ns + burst->attach_ns;
	if (governor->uprobes->kind == UPROBE_CLASSIC) {
		governor->lingering_load += burst->load;
		spent_ns += (double)burst->points.count * CLASSIC_CLOSE_NS * burst->load /
			    (1 + burst->load) / 2;
	}
	burst->spent_ns[burst->kind] += fmin(spent_ns, MAX_BILLED_NS);
	/* A rough count is part of the rush before it. */
	burst->gap_ns =
		burst->kind == BURST_ROUGH ? 0 : account_next_gap(&governor->account, spent_ns);
	burst->due_ns = governor->base_ns + burst->gap_ns;
	burst_await_turn(governor, MIN_WAIT_NS);
}

static void step_closing(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	__u64 passed_ns = governor->now.elapsed_ns - burst->began.elapsed_ns;

	if (open_calls(governor) > burst->open_before && governor->running &&
	    burst_cost_ns(governor) < burst->allowance_ns &&
	    governor->now.elapsed_ns < burst->ends_by_ns) {
		governor_set_alarm(governor, burst->allowance_ns - burst_cost_ns(governor),
				   governor->max_hit_ns);
		ticker_once(governor->timer_fd, passed_ns / 2 + MIN_WAIT_NS / 4);
		return;
	}
	vec_for(unit, &burst->units)
		unit_set_mode(governor, *unit, POINT_IDLE);
	finish(governor);
}

static void step_open(struct governor *governor, bool hurry)
{
	struct burst *burst = &governor->burst;
	double net_ns = moment_net_ns(&governor->now) - moment_net_ns(&burst->began);

	if (!hurry && burst_cost_ns(governor) < NEARLY * burst->allowance_ns &&
	    net_ns < NEARLY * burst->exposure_ns && governor->now.elapsed_ns < burst->ends_by_ns) {
		await_limit(governor);
		return;
	}
	vec_for(unit, &burst->units) {
		vec_for(entry, &(*unit)->entries)
			func_at(governor, *entry)->unseen_since = governor->now;
	}
	if (burst->kind != BURST_MEASURE) {
		counts_take(governor);
		finish(governor);
		return;
	}
	vec_for(unit, &burst->units) {
		unit_set_mode(governor, *unit, POINT_CLOSING);
		(*unit)->measured_in = burst->number;
	}
	burst->phase = PHASE_CLOSING;
	burst->began = governor->now;
	burst->allowance_ns = CLOSING_ALLOWANCE_NS;
	burst->ends_by_ns = governor->now.elapsed_ns + MAX_CLOSING_NS;
	step_closing(governor);
}

static bool may_attach(const struct governor *governor)
{
	size_t backlog = scope_backlog(governor->uprobes->scope);

	return governor->uprobes->kind == UPROBE_MULTI ? backlog < MAX_BACKLOG : !backlog;
}

static void step_waiting(struct governor *governor)
{
	struct burst *burst = &governor->burst;
	double idle_wait_ns = (0.5 + erand48(governor->account.random)) * IDLE_WAIT_NS;

	if (governor->throttled.count && burst->phase == PHASE_LOOKING) {
		bool is_busy =
			(double)(governor->uprobes->skel->bss->all_hits - burst->hits_before) *
				governor->max_hit_ns >
			LOOK_NS;

		burst->deferrals =
			is_busy && burst->deferrals < MAX_DEFERRALS ? burst->deferrals + 1 : 0;
		if (governor->now.work_ns > burst->began.work_ns && !burst->deferrals)
			begin(governor);
		else
			burst_await_turn(governor, idle_wait_ns);
	} else if (!governor->throttled.count ||
		   governor->base_ns + EARLY_SHARE * burst->gap_ns < burst->due_ns) {
		work_clock_review(&governor->clock,
				  CLOCK_SHARE * account_limit(&governor->account) * governor->pace);
		burst_await_turn(governor, idle_wait_ns / 10);
	} else if (!may_attach(governor)) {
		burst_await_turn(governor, idle_wait_ns);
	} else {
		work_clock_sharpen(&governor->clock);
		governor_tick(governor);
		burst->phase = PHASE_LOOKING;
		burst->hits_before = governor->uprobes->skel->bss->all_hits;
		burst->began = governor->now;
		ticker_once(governor->timer_fd, LOOK_NS);
	}
}

void burst_step(struct governor *governor, bool hurry)
{
	look_at_clocks(governor);
	if (governor->burst.phase == PHASE_OPEN)
		step_open(governor, hurry);
	else if (governor->burst.phase == PHASE_CLOSING)
		step_closing(governor);
	else if (!hurry)
		step_waiting(governor);
}

void burst_put_forward(struct governor *governor)
{
	governor->burst.due_ns = governor->base_ns;
	burst_await_turn(governor, SETTLING_NS);
}

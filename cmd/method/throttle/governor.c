// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * All probes that stay on share a part of the budget. A unit that costs too much has fewer of its
 * runs measured, which keeps its count exact. If that will not do, its probes come off, and return
 * for bursts at random times.
 */
#include "method/throttle/governor.h"

#include <math.h>
#include <sys/param.h>

#include "method/throttle/hot.h"
#include "method/throttle/turns.h"
#include "result/estimate.h"

/* Of the budget. The rest is for what cannot be counted, such as the pages that a probe copies. */
#define PLANNED_SHARE 0.85
/* Of the budget, for the probes that stay on. They get half of it once there are bursts. */
#define STEADY_SHARE 0.7
/* Bursts keep this much of the plan even where the other costs leave them less. */
#define MIN_BURSTS_SHARE 0.25
/* A target that hardly runs earns as if it used this share of a CPU, or no probe would ever fit. */
#define MIN_PACE 0.1
/* What the hits of a burst are to cost: about as much as making and closing its link. */
#define BURST_COST_NS (2.0 * NS_PER_MS)
/* The work of a burst. A shorter one is mostly the clock's error, and the delay of the timer. */
#define MIN_BURST_TICKS 3
#define MIN_BURST_NS (1.0 * NS_PER_MS)
#define MAX_BURST_NS (100.0 * NS_PER_MS)
/* A burst that costs this multiple of what was planned is cut short. */
#define MAX_OVERRUN 1.5
/* A gap that followed the last burst's cost would give the costly ones too much weight. */
#define SMOOTHED_TURNS 8

static double base_ns(const struct governor *self)
{
	return self->net_ns + self->credit_ns;
}

static struct burst_count count_between(const struct governor *self, const struct moment *began,
					const struct governor_input *input)
{
	double cost_ns = self->now.hits_ns - began->hits_ns;
	double work_ns = self->now.work_ns - began->work_ns;
	double threads_ns = fmax(input->threads, 1) * (double)(self->now.now_ns - began->now_ns);
	bool in_cpu_time = self->settings.in_cpu_time;

	/* Threads that hit no probe add to the work, and make the others no faster. */
	work_ns = fmax(work_ns, in_cpu_time ? fmax(cost_ns, 1) : 1);
	threads_ns = fmax(in_cpu_time ? fmin(threads_ns, work_ns) : threads_ns, 1);
	return (struct burst_count){ .ns = work_ns,
				     .slowdown = fmin(cost_ns / threads_ns, 1),
				     .has_spare_time = !in_cpu_time && input->has_spare_time };
}

/* A hit finds as much of the probe evicted as the target's own work since the last one can have. */
static double new_cost_ns(const struct governor *self, const struct throttle *throttle,
			  double work_ns)
{
	const struct governor_settings *settings = &self->settings;
	double warm_ns = throttle->cost_ns - throttle->known_cost_ns;
	bool has_exit =
		settings->measures_apart && (!throttle->level.in_bursts || self->burst.measures);
	double hits = (double)growth(throttle->known_runs, throttle->runs) * (has_exit ? 2 : 1);

	if (!settings->cold_ns)
		return warm_ns;
	return warm_ns +
	       settings->cold_ns * fmin(hits, fmax(work_ns - warm_ns, 0) / settings->evict_ns);
}

static void follow_level(struct throttle *throttle, double net_ns)
{
	if (throttle->level.in_bursts && !throttle->is_estimated)
		extrapolation_begin(&throttle->extrapolation, throttle->rate, &throttle->latest);
	if (!throttle->level.in_bursts && throttle->is_estimated)
		extrapolation_end(&throttle->extrapolation);
	throttle->is_estimated = throttle->level.in_bursts;
	throttle->knows_rate &= throttle->is_estimated;
	if (throttle->is_estimated) {
		extrapolation_skip(&throttle->extrapolation, net_ns - throttle->known_net_ns);
		throttle->burst_runs += growth(throttle->known_runs, throttle->runs);
	}
	throttle->known_net_ns = net_ns;
}

static void advance(struct governor *self, const struct throttles *units,
		    const struct governor_input *input)
{
	struct moment before = self->now;
	double elapsed_ns = fmax((double)(input->now_ns - before.now_ns), 1);
	double work_ns = input->work_ns - before.work_ns;
	double passed_ns = -base_ns(self);
	struct burst_count step;

	self->now = (struct moment){ input->now_ns, input->work_ns, before.hits_ns };
	vec_for(unit, units) {
		for_each_throttle(throttle, *unit)
			self->now.hits_ns += new_cost_ns(self, throttle, work_ns);
	}
	self->net_ns = fmax(self->net_ns,
			    input->work_ns - (self->settings.in_cpu_time ? self->now.hits_ns : 0));
	self->credit_ns += fmax(MIN_PACE * elapsed_ns - work_ns, 0);
	passed_ns = fmax(passed_ns + base_ns(self), 1);
	self->pace = faded_mean(self->pace ?: 1, passed_ns / elapsed_ns, elapsed_ns, MAX_BURST_NS);
	step = count_between(self, &before, input);
	vec_for(unit, units) {
		for_each_throttle(throttle, *unit) {
			follow_level(throttle, self->net_ns);
			step.runs = (double)growth(throttle->known_runs, throttle->runs);
			throttle->latest = step;
			if (!throttle->is_estimated &&
			    (step.runs || throttle->load ||
			     throttle->cost_ns > throttle->known_cost_ns)) {
				throttle->rate = faded_mean(throttle->rate, step.runs / passed_ns,
							    passed_ns, LOAD_FADE_NS);
				throttle->load =
					faded_mean(throttle->load,
						   new_cost_ns(self, throttle, work_ns) / passed_ns,
						   passed_ns, LOAD_FADE_NS);
			}
			throttle->known_runs = throttle->runs;
			throttle->known_cost_ns = throttle->cost_ns;
		}
	}
}

static struct claim claim_of(const struct governor *self, struct throttle *first)
{
	struct claim claim = { .level = first->level, .owner = first };

	for_each_throttle(throttle, first) {
		claim.counting_load += self->settings.can_skip
					       ? throttle->rate * throttle->price->counting_ns
					       : throttle->load;
		if (self->settings.can_skip)
			claim.measuring_load += throttle->rate * throttle->price->measuring_ns;
	}
	return claim;
}

static void follow_claim(struct governor *self, const struct claim *claim)
{
	struct throttle *first = claim->owner;

	if (first->level.every == claim->level.every &&
	    first->level.in_bursts == claim->level.in_bursts)
		return;
	first->calm_bursts = 0;
	*vec_push(&self->actions.changes) = (struct level_change){ first, claim->level };
	self->changed_ns = self->now.now_ns;
}

/* Returns whether any unit is, or will be, in bursts. */
static bool divide(struct governor *self, const struct throttles *units, double limit)
{
	bool may_rise = (double)(self->now.now_ns - self->changed_ns) > 2 * LOAD_FADE_NS;
	VEC(struct claim) claims = {};
	bool has_bursts = false;

	vec_for(unit, units) {
		struct claim claim = claim_of(self, *unit);

		has_bursts |= claim.level.in_bursts;
		if (!claim.level.in_bursts && claim.counting_load)
			*vec_push(&claims) = claim;
	}
	self->spare_load = shares_divide(claims.items, claims.count,
					 limit * STEADY_SHARE / (has_bursts ? 2 : 1),
					 self->settings.min_every, may_rise);
	vec_for(claim, &claims) {
		has_bursts |= claim->level.in_bursts;
		follow_claim(self, claim);
	}
	vec_free(&claims);
	return has_bursts;
}

static void skip_runs_if_hot(struct governor *self, struct throttle *first)
{
	struct claim claim = { .level = first->level, .owner = first };
	double runs = 0;

	for_each_throttle(throttle, first)
		runs += throttle->latest.runs;
	claim.level.every = hot_every(first->level.every, first->price, runs / first->latest.ns,
				      (__u64)first->latest.ns, &first->calm_ns);
	follow_claim(self, &claim);
}

/* It is taken to have made one more run than was seen, since a burst often sees none. */
static void restore_if_calm(struct governor *self, struct throttle *first)
{
	double burst_ns = first->extrapolation.last.ns;
	struct claim claim;

	for_each_throttle(throttle, first)
		throttle->load = (throttle->rate + 1 / burst_ns) *
				 (throttle->price->counting_ns + throttle->price->measuring_ns);
	claim = claim_of(self, first);
	shares_divide(&claim, 1, self->spare_load, self->settings.min_every, true);
	first->calm_bursts = claim.level.in_bursts ? 0 : first->calm_bursts + 1;
	if (first->only_bursts || first->calm_bursts < MIN_BURSTS)
		return;
	self->spare_load -= claim.counting_load + claim.measuring_load / claim.level.every;
	follow_claim(self, &claim);
}

static double min_burst_ns(const struct governor *self)
{
	return fmax(MIN_BURST_TICKS * self->settings.tick_ns, MIN_BURST_NS);
}

static bool is_for_light_units(const struct burst *burst)
{
	return burst->units.count > 1 || burst->units.items[0]->is_optional;
}

/*
 * Units that have slowed each other at their first burst have only shown which belong together.
 * Their own time is then lost in the probes', and a guess that is too long would have the hot ones
 * spoil the next burst too.
 */
static void take_counts(struct governor *self, const struct governor_input *input)
{
	struct burst *burst = &self->burst;
	struct burst_count count = count_between(self, &burst->began, input);
	double own_ns = count.ns * fmax(1 - count.slowdown, LIGHT_LOAD);

	if (input->hurry && count.ns < min_burst_ns(self))
		return;
	burst->has_counted = true;
	vec_for(unit, &burst->units) {
		bool is_kept = burst->units.count == 1 || (*unit)->extrapolation.last.ns ||
			       count.slowdown <= ((*unit)->is_optional ? LIGHT_LOAD : MAX_SLOWDOWN);

		(*unit)->knows_rate |= is_kept || count.slowdown <= MAX_SLOWDOWN;
		for_each_throttle(throttle, *unit) {
			count.runs = (double)growth(throttle->runs_before, throttle->runs);
			throttle->rate = is_kept ? burst_rate(&count) : count.runs / own_ns;
			if (is_kept)
				extrapolation_add(&throttle->extrapolation, &count);
		}
	}
}

/* A running thread's clock is as far behind at both ends of a whole number of ticks. */
static void wait_for_work(struct governor *self, double work_ns)
{
	double tick_ns = self->settings.tick_ns;
	double wait_ns = fmax(work_ns / self->pace, min_burst_ns(self));

	self->burst.due_ns =
		self->now.now_ns + (__u64)(tick_ns ? tick_ns * round(wait_ns / tick_ns) : wait_ns);
}

static void enter_phase(struct governor *self, enum burst_phase phase)
{
	self->burst.phase = phase;
	self->burst.began = self->now;
	vec_for(unit, &self->burst.units) {
		for_each_throttle(throttle, *unit)
			throttle->runs_before = throttle->runs;
	}
}

static void end_turn(struct governor *self, const struct governor_input *input)
{
	double spent_ns = self->now.hits_ns + input->overhead_ns;
	double cost_ns = fmin(spent_ns - self->turn_spent_ns,
			      (spent_ns - self->burst.spent_before_ns) / MIN_BURSTS_SHARE);

	self->turn_cost_ns +=
		(cost_ns - self->turn_cost_ns) / (double)MIN(self->turn, SMOOTHED_TURNS);
	self->turn_spent_ns = spent_ns;
	self->due_ns +=
		(0.5 + erand48(self->random)) * self->turn_cost_ns / (PLANNED_SHARE * input->limit);
	vec_for(unit, &self->burst.units) {
		if (self->burst.has_counted && (*unit)->extrapolation.last.ns)
			restore_if_calm(self, *unit);
	}
	self->actions.burst = BURST_END;
	self->burst.phase = PHASE_WAITING;
}

static void begin_turn(struct governor *self, const struct throttles *units,
		       const struct governor_input *input)
{
	struct burst *burst = &self->burst;
	double load = 0;
	double max_load;

	burst->spent_before_ns = self->now.hits_ns + input->overhead_ns;
	if (!self->turn++)
		self->turn_spent_ns = burst->spent_before_ns;
	self->due_ns = base_ns(self);
	turn_choose(burst, units, self->turn, self->settings.measures_apart);
	vec_for(unit, &burst->units)
		load += unit_counting_load(*unit);
	max_load = burst->measures ? 0 : is_for_light_units(burst) ? LIGHT_LOAD : MAX_SLOWDOWN;
	burst->wanted_ns = fmax(fmin(BURST_COST_NS / load, MAX_BURST_NS), min_burst_ns(self));
	burst->max_hits_ns =
		self->now.hits_ns +
		MAX_OVERRUN *
			fmax(BURST_COST_NS, max_load * fmax(self->pace, 1) *
						    (min_burst_ns(self) + self->settings.tick_ns));
	burst->phase = PHASE_ATTACHING;
	burst->has_counted = false;
	burst->due_ns = self->now.now_ns;
	self->actions.burst = BURST_BEGIN;
}

static void step_open(struct governor *self, const struct governor_input *input, bool is_cut)
{
	struct burst *burst = &self->burst;
	double work_ns = self->now.work_ns - burst->began.work_ns;

	if (!is_cut && self->now.now_ns < burst->due_ns)
		return;
	if (!is_cut && burst->phase == PHASE_SETTLING) {
		enter_phase(self, PHASE_OPEN);
		wait_for_work(self, burst->wanted_ns);
	} else if (!is_cut && 2 * work_ns < burst->wanted_ns) {
		wait_for_work(self, burst->wanted_ns - work_ns);
	} else {
		if (!burst->measures)
			take_counts(self, input);
		enter_phase(self, PHASE_CLOSING);
		burst->due_ns = self->now.now_ns;
		burst->max_hits_ns = self->now.hits_ns + BURST_COST_NS;
		self->actions.burst = BURST_CLOSE;
	}
}

static void step_burst(struct governor *self, const struct governor_input *input)
{
	struct burst *burst = &self->burst;
	bool is_cut = input->hurry || self->now.hits_ns >= burst->max_hits_ns;
	__u64 passed_ns = self->now.now_ns - burst->began.now_ns;

	if (burst->phase == PHASE_ATTACHING) {
		/* Attaching may have woken the scheduler, which brings a clock up to date early. */
		enter_phase(self, PHASE_SETTLING);
		burst->due_ns = self->now.now_ns + (__u64)self->settings.tick_ns;
	} else if (burst->phase != PHASE_CLOSING) {
		step_open(self, input, is_cut);
	} else if (input->has_open_runs && !is_cut && (double)passed_ns < MAX_BURST_NS) {
		/* The runs that would be cut off are the long ones. */
		burst->due_ns = self->now.now_ns + passed_ns;
	} else {
		end_turn(self, input);
	}
}

static double wait_for_turn_ns(const struct governor *self)
{
	return (self->due_ns - base_ns(self)) / self->pace;
}

const struct governor_actions *governor_step(struct governor *self, const struct throttles *units,
					     const struct governor_input *input)
{
	struct governor_actions *actions = &self->actions;
	struct burst *burst = &self->burst;
	double wait_ns = (double)input->look_ns;
	bool has_bursts;

	actions->burst = BURST_KEEP;
	actions->changes.count = 0;
	advance(self, units, input);
	/* A step that comes early has seen too little time for a rate. */
	for (size_t i = 0; self->settings.only_hot && !input->hurry && i < units->count; i++)
		skip_runs_if_hot(self, units->items[i]);
	has_bursts = !self->settings.only_hot && divide(self, units, input->limit);
	if (burst->phase != PHASE_WAITING)
		step_burst(self, input);
	else if (has_bursts && !actions->changes.count && input->may_attach && !input->hurry &&
		 wait_for_turn_ns(self) < min_burst_ns(self))
		begin_turn(self, units, input);
	if (has_bursts)
		wait_ns = fmin(wait_ns, fmax(wait_for_turn_ns(self), min_burst_ns(self)));
	actions->due_ns = self->now.now_ns + (__u64)wait_ns;
	actions->alarm_ns = fmax(self->spare_load * LOAD_FADE_NS, BURST_COST_NS / 2);
	if (burst->phase != PHASE_WAITING) {
		actions->due_ns = burst->due_ns;
		actions->alarm_ns = burst->max_hits_ns - self->now.hits_ns;
	}
	return actions;
}

void governor_cancel_burst(struct governor *self)
{
	self->burst.phase = PHASE_CLOSING;
	self->burst.max_hits_ns = 0;
}

void governor_clear(struct governor *self)
{
	vec_free(&self->burst.units);
	vec_free(&self->actions.changes);
}

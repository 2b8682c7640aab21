/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The decisions of `budget`, for programs, kernel functions and user functions: from clocks and
 * counts to actions. It reads no clock and does no I/O.
 *
 * A unit is the targets whose probes come and go together, such as the functions of one program.
 * Its first stands for it. A load is a share of the base, the time of which the budget is a share.
 */
#pragma once

#include "base/clock.h"
#include "method/throttle/shares.h"
#include "result/weights.h"

/* A load is a mean in which the past fades over this much of the base. */
#define LOAD_FADE_NS (500.0 * NS_PER_MS)
/* The load of a burst that counts several units. Under a pattern, a heavier one gets no count. */
#define LIGHT_LOAD 0.1

/* One target. Those of a unit have one level. */
struct throttle {
	/* The method sets these. */
	const char *name;
	const struct price *price;
	struct throttle_level level;
	struct throttle *next; /* of the same unit */
	const void *file; /* units of one file can share a burst; or NULL */
	bool is_optional; /* a pattern has selected it, and its turn depends on its place in the
			     list */
	bool only_bursts; /* it has no link with which its probes could stay on */

	/* Read before each step: totals of what the probes have seen, and cost when warm. */
	__u64 runs;
	double cost_ns;

	/* The governor's. */
	__u64 known_runs;
	double known_cost_ns;
	double known_net_ns;
	struct burst_count latest; /* in the last step */
	double rate; /* runs in a nanosecond, of late or in its last burst */
	double load;
	bool is_estimated;
	struct extrapolation extrapolation;
	__u64 burst_runs; /* all that were seen while it was estimated */
	__u64 runs_before; /* the burst that is under way */
	/* Only for the first of a unit. */
	__u64 counted_in; /* the turns of its latest bursts */
	__u64 measured_in;
	bool knows_rate; /* a burst has had it that its probes did not dominate */
	unsigned int calm_bursts; /* in a row, in which its probes would have fitted */
	__u64 calm_ns; /* for hot_every() */
	double urgency;

	/* The throttler's. */
	__u64 unrecorded; /* runs that were counted in bursts and are in no series */
	bool is_weighted; /* its level has changed */
	bool comes_off;
	struct weights weights;
	__u64 *cpu_runs; /* by CPU, as of the last step of a burst */
	int refused; /* the error that last kept its probes off, or 0 */
};

#define for_each_throttle(throttle, first) \
	for (struct throttle *throttle = (first); throttle; (throttle) = (throttle)->next)

struct throttles {
	struct throttle **items;
	size_t count;
	size_t room;
};

struct governor_settings {
	__u32 min_every;
	bool can_skip; /* the probes can measure one run in N, and count the others */
	bool measures_apart; /* or else runs are measured in bursts of their own */
	bool only_hot; /* there is no budget, and only the rule of hot.h applies */
	bool in_cpu_time; /* the work is the target's CPU time, and not elapsed time */
	double tick_ns; /* the steps in which that moves */
	/* What a hit costs more once the target has evicted the probe, and how soon it can have. */
	double cold_ns;
	double evict_ns;
};

struct governor_input {
	__u64 now_ns;
	double work_ns; /* since the start */
	double overhead_ns; /* since the start: all that profiling has cost besides the hits */
	double limit;
	__u64 look_ns; /* how long the counts may go unread */
	/* In a burst. */
	double threads; /* or CPUs, over which the hits are spread */
	bool has_spare_time; /* on those CPUs */
	bool has_open_runs;
	bool may_attach;
	bool hurry; /* end the burst at once, and begin none */
};

enum burst_action {
	BURST_KEEP,
	BURST_BEGIN, /* put on the probes of burst.units */
	BURST_CLOSE, /* let them end runs, and begin none */
	BURST_END, /* take them off */
};

struct level_change {
	struct throttle *unit;
	struct throttle_level level;
};

/* In the order in which they are to be done. A level is set only once the probes follow it. */
struct governor_actions {
	enum burst_action burst;
	VEC(struct level_change) changes;
	__u64 due_ns; /* of the next step, */
	double alarm_ns; /* unless the hits cost this much first */
};

enum burst_phase {
	PHASE_WAITING,
	PHASE_ATTACHING,
	PHASE_SETTLING,
	PHASE_OPEN,
	PHASE_CLOSING,
};

/* The clocks at one step. */
struct moment {
	__u64 now_ns;
	double work_ns;
	double hits_ns; /* with their cold cost */
};

struct burst {
	enum burst_phase phase;
	struct throttles units;
	bool measures;
	bool has_counted;
	double spent_before_ns; /* all costs */
	double wanted_ns; /* of work */
	struct moment began; /* this phase */
	__u64 due_ns;
	double max_hits_ns; /* it ends early once the governor's sum passes this */
};

/* All zeroes but `settings`, `random` and `now.now_ns` is one at the start. */
struct governor {
	struct governor_settings settings;
	unsigned short random[3];
	struct moment now;
	double net_ns; /* the work without the hits */
	double credit_ns; /* what the base has besides */
	double pace; /* the base of a nanosecond of elapsed time, of late */
	double spare_load; /* that the units which stay on have left */
	__u64 changed_ns; /* when a level last did */

	struct burst burst;
	__u64 turn;
	double due_ns; /* the base at which the next begins */
	double turn_spent_ns; /* all costs, at the end of the last */
	double turn_cost_ns; /* what a turn has cost of late */
	struct governor_actions actions;
};

/* `units` are in the order of their importance. The result lasts until the next step. */
const struct governor_actions *governor_step(struct governor *self, const struct throttles *units,
					     const struct governor_input *input);
/* After BURST_BEGIN, if the probes could not be put on. */
void governor_cancel_burst(struct governor *self);
void governor_clear(struct governor *self);

/* What counting all its runs would cost. */
static inline double unit_counting_load(struct throttle *first)
{
	double load = 0;

	for_each_throttle(throttle, first)
		load += throttle->rate * throttle->price->counting_ns;
	return load;
}

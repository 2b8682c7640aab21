/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of the governor share. */
#pragma once

#include "host/saturation.h"
#include "method/account.h"
#include "method/uprobe/budget/governor.h"
#include "method/uprobe/budget/self_samples.h"
#include "method/uprobe/budget/work_clock.h"
#include "result/weights.h"

/*
 * The net time of a rush is lost in the probes' cost, and is taken to be at least this share of it.
 */
#define MIN_NET_SHARE 0.005

#define WARM_UP_CALLS 8

struct indices {
	__u32 *items;
	size_t count;
	size_t room;
};

/* The clocks at one moment. */
struct moment {
	__u64 elapsed_ns;
	double work_ns;
	double cost_ns; /* of all hits */
	double clock_cost_ns; /* of the work clock itself, which `work_ns` is without */
	double timed_ns; /* these two are the work clock's */
	__u64 switches;
};

/* A function that has been throttled. */
struct throttled {
	struct extrapolation extrapolation;
	struct weights weights;
	__u64 counted; /* its calls in the bursts that only count */
	__u64 hits_before; /* of its entry, when the burst began */
	struct moment unseen_since;
};

/* Functions that have probes in common, and so are on or off together. Most are one function. */
struct unit {
	const struct binary *binary;
	size_t link_group; /* which has its probes while they stay on */
	struct indices points;
	struct indices entries; /* those of its points at which a function begins */
	bool is_met;
	bool is_throttled;

	/* While its probes stay on: their cost, and that cost as it fades quickly and slowly. */
	double charged_ns;
	double fast_ns;
	double slow_ns;
	struct moment since; /* when `fast_ns` began to grow */

	/* While it is throttled. */
	struct burst_count recent; /* its calls, in which earlier bursts have faded */
	double peak_rate;
	double urgency;
	bool has_rough_rate;
	unsigned int twins; /* the most units that have had just as many calls in one burst */
	__u64 counted_in; /* the numbers of its latest bursts; 0 for none */
	__u64 measured_in;
	unsigned int retries;
	unsigned int cheap_bursts; /* in a row */
	struct burst_count calm; /* its calls in those */
	unsigned int throttlings;
};

struct units {
	struct unit **items;
	size_t count;
	size_t room;
};

enum burst_kind {
	BURST_COUNT, /* idle points on the entries of some units */
	BURST_REFERENCE, /* that, for the reference alone */
	BURST_MEASURE, /* all the probes of some units */
	/* Idle points on all that were throttled of late, to learn their rough rates. */
	BURST_ROUGH,
	BURST_KINDS,
};

enum phase {
	PHASE_WAITING,
	PHASE_LOOKING, /* whether the target runs, since a burst must begin in its CPU time */
	PHASE_OPEN,
	PHASE_CLOSING, /* the calls that began in the burst may end */
};

struct burst {
	enum phase phase;
	enum burst_kind kind;
	__u64 number;
	struct units units; /* all of one file */
	struct indices points;
	struct moment began;
	__u64 hits_before; /* all of them, when the look began */
	unsigned int deferrals;
	double spent_before_ns; /* of the account */
	double attach_ns;
	double exposure_ns; /* it ends after that much net time, */
	double allowance_ns; /* or once it has cost this much */
	double load; /* what its probes should cost, as a share of the net time */
	double hit_ns; /* the mean cost of one of its hits */
	__s64 open_before; /* calls that earlier bursts have left open */
	__u64 ends_by_ns; /* the elapsed time at which the phase ends anyway */
	double gap_ns;
	double due_ns; /* the base at which the next begins */
	double spent_ns[BURST_KINDS];
};

struct governor {
	struct uprobes *uprobes;
	struct account account;
	struct work_clock clock;
	struct saturation saturation;
	struct self_samples samples;
	struct ring_buffer *alarms;
	int timer_fd;
	bool running;
	bool is_ending; /* a burst that the end cuts short may have seen only the target's exit */

	VEC(struct unit) units;
	VEC(struct indices)
	link_group_points; /* by link group; those for bursts, one for each file, are last */
	size_t first_burst_link_group;
	size_t link_group_room; /* a link group takes no more units once it has more points than
				   this */
	struct throttled **funcs; /* by function; NULL for one that never was */
	size_t *unit_of; /* by function */
	struct units met; /* those that have had a hit */
	size_t funcs_met; /* how many of the slowdown's list are in it */
	struct units throttled;
	bool has_throttled;
	int attach_err;

	struct moment now;
	__u64 keeper_cpu_ns; /* that the account has been told of */
	double paid_ns; /* the costs besides bpfprof's own that the account has been told of */
	double base_ns; /* the account's, with its credit */
	double max_spare_ns; /* the most by which twice the work has exceeded the hits' cost */
	double work_pace; /* work in a nanosecond of elapsed time, of late */
	double pace; /* the same for the base */
	/* Context switches, and the work that they came in, while no probes weighed. Both fade. */
	double free_switches;
	double free_ns;
	double max_hit_ns;
	double lingering_load; /* of the classic probes that are being closed */
	__u64 drained_ns; /* when the samples were last read */
	double unwatched_ns; /* what hits may cost before they must be looked at */
	struct moment watched; /* when the units that stay on were last looked at */
	double watched_base_ns;
	double steady_ns; /* the sum of their `slow_ns` */

	struct burst burst;
	struct unit *reference; /* or NULL */
	struct burst_count pacing; /* its calls in the bursts that it had alone */
	unsigned int pacings; /* how many those were */
};

static inline double moment_net_ns(const struct moment *moment)
{
	return moment->work_ns - moment->cost_ns;
}

static inline struct throttled *func_at(const struct governor *governor, __u32 entry)
{
	return governor->funcs[governor->uprobes->layout.points.items[entry].target];
}

static inline double burst_cost_ns(const struct governor *governor)
{
	return governor->now.cost_ns - governor->burst.began.cost_ns;
}

/* The point whose hits are the calls of the function with that entry. */
static inline __u32 counted_at(const struct governor *governor, __u32 entry)
{
	const struct uprobes *uprobes = governor->uprobes;

	return uprobes->funcs[uprobes->layout.points.items[entry].target].counted_at;
}

/* costs.c: takes the first reading. */
void governor_reset_clock(struct governor *governor);
/* Brings `now` and the account up to date, with the hits that have been charged. */
void governor_tick(struct governor *governor);
/* At most, the cost of the hits that nobody has looked at yet. */
double governor_uncharged_ns(const struct governor *governor);
/* Has the probes wake the main thread once their hits have cost about that much more. */
void governor_set_alarm(struct governor *governor, double cost_ns, double hit_ns);

/* units.c */
void units_build(struct governor *governor);
void units_clear(struct governor *governor);
/* What one call of the unit costs with all its probes, and with an idle entry. */
double unit_call_ns(const struct governor *governor, const struct unit *unit);
double unit_idle_ns(const struct governor *governor, const struct unit *unit);
void unit_set_mode(const struct governor *governor, const struct unit *unit, enum point_mode mode);
/*
 * Readies its points, which must be idle, for a time with probes. Calls of earlier times are void.
 */
void unit_begin_epoch(const struct governor *governor, const struct unit *unit, bool for_burst);
/* These two leave the links to units_relink(). */
void unit_throttle(struct governor *governor, struct unit *unit, const struct burst_count *trigger);
void unit_restore(struct governor *governor, struct unit *unit);
/* Gives the link groups of these units the points that now stay on. */
void units_relink(struct governor *governor, const struct units *units);
/* Gives a file's link group for bursts those points, which may be none. */
void units_link_burst(struct governor *governor, const struct binary *binary,
		      const struct indices *points, bool without_returns);
/* Tells the unit's extrapolations how long they have seen nothing. */
void unit_skip_to_now(const struct governor *governor, const struct unit *unit);

/* watch.c: throttles the units that have become too costly. Returns what may be spent until next.
 */
double watch_steady(struct governor *governor);
/* Whether the unit, at that rate, would fit beside those that stay on. */
bool watch_has_room(const struct governor *governor, const struct unit *unit, double calls,
		    double exposure_ns);
/* Takes that room. */
void watch_admit(struct governor *governor, struct unit *unit);

/* choose.c: sets the kind, the units and the limits of the next burst. */
void burst_choose(struct governor *governor);

/*
 * counts.c: the first is for the start of any burst, and the others for the end of one that counts.
 */
void counts_begin(struct governor *governor);
void counts_take(struct governor *governor);
/* Gives those of its units that have proved cheap their probes back. */
void counts_restore_cheap(struct governor *governor);

/* burst.c: takes the burst a step on where that is due, or with `hurry` anyway. */
void burst_step(struct governor *governor, bool hurry);
/* Has the next burst begin soon, since some units have only just been throttled. */
void burst_put_forward(struct governor *governor);
/* Sets the timer for the next burst or the work clock's review, whichever comes first. */
void burst_await_turn(struct governor *governor, double at_least_ns);

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/extrapolation.h"

#include <math.h>
#include <sys/param.h>

#include "result/estimate.h"

/*
 * Where the probes' cost hides the exposure: the least time for a run, as a guess and as a bound.
 */
#define LIKELY_RUN_NS 10.0
#define MIN_RUN_NS 1.0
/* One over a noisy exposure is too high on average, so vague or short bursts are pooled. */
#define MIN_ALONE_NS 2e6
#define MAX_POOLED 16
/* Until the bursts show better, their rates are taken to scatter by this share. */
#define PRIOR_SCATTER 0.3
#define PRIOR_FREEDOM 2
/* With less of both, the bursts may have seen only a part of what the target does in turn. */
#define ENOUGH_BURSTS 3
#define ENOUGH_EXPOSURE_NS 1e6
#define VAGUE_WORTH 0.25
/* A burst that saw nothing still allows about three runs. */
#define UNSEEN_RUNS 2

/* What the probes really cost a target, as multiples of what they cost in calibration. */
#define MIN_COST 0.75
#define MAX_COST 1.4
/*
 * A hit that follows much other work finds the probe's code and data evicted, and can cost this
 * multiple. Evicting takes time, so the excess is at most that share of the target's own.
 */
#define MAX_COLD_COST 4.0
#define MAX_COLD_SHARE 0.05
/* What a context switch really costs is known only to within this share of the calibrated cost. */
#define SWITCH_DOUBT 0.5
/* Of a target's CPU time, switches are taken to be at most this share. */
#define MAX_SWITCHING 0.5

struct burst_count burst_in_cpu_time(double runs, double cpu_ns, double cost_ns)
{
	double warm_ns = cpu_ns - MAX_COST * cost_ns;
	double cold_ns =
		fmin((MAX_COLD_COST - MAX_COST) * cost_ns, MAX_COLD_SHARE * fmax(warm_ns, 0));

	return (struct burst_count){ runs, cpu_ns - cost_ns, warm_ns - cold_ns,
				     fmax(cpu_ns - MIN_COST * cost_ns, (1 - MIN_COST) * cpu_ns) };
}

struct burst_count burst_in_elapsed_time(double runs, double elapsed_ns, double cost_ns,
					 bool saturated)
{
	struct burst_count burst = burst_in_cpu_time(runs, elapsed_ns, cost_ns);

	burst.max_ns = elapsed_ns;
	if (!saturated)
		burst.exposure_ns = elapsed_ns;
	return burst;
}

void burst_allow_for_switches(struct burst_count *burst, const struct switching *switching,
			      double cost_ns)
{
	double rate = switching->usual_rate;
	double each_ns = rate ? fmin(switching->each_ns, MAX_SWITCHING / rate) : switching->each_ns;
	/* The time that is added would have had its share of switches too. */
	double lacking =
		(rate * fmax(burst->exposure_ns, 0) - switching->seen) / (1 - rate * each_ns);
	/*
	 * Any more than the probes' own cost is the target's doing. Nor do probes add sleeps: a
	 * seeming surplus comes from an exposure that is too short, and would shorten it further.
	 */
	double ns = fmin(fmax(lacking * each_ns, 0), cost_ns);

	burst->exposure_ns += ns;
	burst->min_ns += (1 - SWITCH_DOUBT) * ns;
	burst->max_ns += (1 + SWITCH_DOUBT) * ns;
}

static double rate_over(const struct burst_count *burst, double exposure_ns, double run_ns)
{
	return burst->runs ? burst->runs / fmax(exposure_ns, burst->runs * run_ns) : 0;
}

double burst_rate(const struct burst_count *burst)
{
	return rate_over(burst, burst->exposure_ns, LIKELY_RUN_NS);
}

static double lowest_rate(const struct burst_count *burst)
{
	return rate_over(burst, burst->max_ns, LIKELY_RUN_NS);
}

static double highest_rate(const struct burst_count *burst)
{
	return rate_over(burst, burst->min_ns, MIN_RUN_NS);
}

void burst_pool(struct burst_count *into, double keep, const struct burst_count *from)
{
	into->runs = keep * into->runs + from->runs;
	into->exposure_ns = keep * into->exposure_ns + from->exposure_ns;
	into->min_ns = keep * into->min_ns + from->min_ns;
	into->max_ns = keep * into->max_ns + from->max_ns;
}

void burst_scale(struct burst_count *burst, double factor)
{
	burst_pool(burst, factor, &(struct burst_count){});
}

bool burst_is_vague(const struct burst_count *burst)
{
	return burst->max_ns > 2 * burst->min_ns;
}

static bool is_weak(const struct burst_count *burst)
{
	return burst_is_vague(burst) || burst->exposure_ns < MIN_ALONE_NS;
}

/* Lets the last burst stand for its earlier time, and for `later_ns`. */
static void settle(struct extrapolation *self, double later_ns)
{
	struct run_estimate *settled = &self->settled;
	double ns = self->last_ns + later_ns;
	double rate = burst_rate(&self->last);
	double exposure_ns = rate ? self->last.runs / rate : fmax(self->last.max_ns, 1);

	self->settled_runs += ns * rate;
	settled->below += ns * (rate - lowest_rate(&self->last));
	settled->above += ns * (highest_rate(&self->last) - rate);
	settled->squares += ns * ns;
	if (settled->bursts++)
		self->steps += pow(rate - self->previous_rate, 2);
	self->chance += (self->last.runs + UNSEEN_RUNS) / pow(exposure_ns, 2);
	self->rates += rate;
	self->previous_rate = rate;
	self->pooled = 0;
	self->last_ns = 0;
}

static double unseen_runs(const struct extrapolation *self)
{
	return self->settled_runs +
	       (self->pooled ? (self->last_ns + self->pending_ns) * burst_rate(&self->last) : 0);
}

void extrapolation_begin(struct extrapolation *self, const struct burst_count *trigger)
{
	self->settled.is_estimate = true;
	self->trigger = *trigger;
	self->is_confirmed = false;
}

void extrapolation_skip(struct extrapolation *self, double ns)
{
	self->pending_ns += fmax(ns, 0);
	self->settled.unseen_ns += fmax(ns, 0);
}

/* The burst `next` saw a far lower rate than `trigger`, and no probe saw when it fell. */
static void settle_lead(struct extrapolation *self, const struct burst_count *next)
{
	double runs = self->is_confirmed ? self->pending_ns / 2 * burst_rate(&self->trigger) : 0;

	if (2 * highest_rate(next) >= lowest_rate(&self->trigger))
		return;
	self->settled_runs += runs;
	self->settled.below += runs;
	self->settled.above += self->pending_ns * highest_rate(&self->trigger) - runs;
	self->pending_ns /= 2;
}

void extrapolation_confirm(struct extrapolation *self, const struct burst_count *glimpse)
{
	if (!glimpse->runs)
		settle_lead(self, glimpse);
	self->trigger = *glimpse;
	self->is_confirmed = true;
}

void extrapolation_add(struct extrapolation *self, const struct burst_count *burst)
{
	double before = unseen_runs(self);

	if (!self->pooled) {
		settle_lead(self, burst);
	} else if (!is_weak(&self->last) || !is_weak(burst) || self->pooled == MAX_POOLED) {
		self->pending_ns /= 2;
		settle(self, self->pending_ns);
	}
	burst_pool(&self->last, self->pooled ? 1 : 0, burst);
	self->pooled++;
	self->added++;
	self->exposure_ns +=
		fmax(burst->exposure_ns, 0) * (burst_is_vague(burst) ? VAGUE_WORTH : 1);
	self->last_ns += self->pending_ns;
	self->pending_ns = 0;
	self->settled.revised += fabs(unseen_runs(self) - before);
}

bool extrapolation_has_enough(const struct extrapolation *self)
{
	return self->added >= ENOUGH_BURSTS || self->exposure_ns >= ENOUGH_EXPOSURE_NS;
}

void extrapolation_end(struct extrapolation *self)
{
	if (!self->pooled)
		return;
	settle(self, self->pending_ns);
	self->pending_ns = 0;
}

/* Steps from burst to burst show the scatter, and a slow change of the load adds little to them. */
static double spread_of(const struct extrapolation *self)
{
	double bursts = (double)self->settled.bursts;
	double prior = pow(PRIOR_SCATTER * self->rates / bursts, 2) * bursts / (double)self->added;

	return student_t95(bursts + PRIOR_FREEDOM) *
	       sqrt(fmax(self->steps / 2 + prior, self->chance) / bursts);
}

__u64 extrapolation_read(struct extrapolation *self, __u64 seen, struct run_estimate *estimate)
{
	struct extrapolation ended = *self;
	__u64 unseen;

	extrapolation_end(&ended);
	unseen = (__u64)llround(ended.settled_runs);
	self->reported = MAX(self->reported, unseen);
	*estimate = ended.settled;
	estimate->seen = seen;
	estimate->held = (double)(self->reported - unseen);
	estimate->spread = ended.settled.bursts ? spread_of(&ended) : 0;
	if (ended.pending_ns || (ended.settled.unseen_ns && !extrapolation_has_enough(self)))
		estimate->unknown =
			"it came off for the budget, and has had too few bursts since; run longer, or raise the budget";
	return seen + self->reported;
}

void run_estimate_interval(const struct run_estimate *before, const struct run_estimate *now,
			   __u64 runs, double ends[static 2])
{
	double bursts = fmax((double)now->bursts - (double)before->bursts, 1);
	double squares = fmax(now->squares - before->squares,
			      pow(now->unseen_ns - before->unseen_ns, 2) / bursts);
	double half = now->spread * sqrt(squares) + fabs(now->held - before->held);

	if (before->is_estimate)
		half += now->revised - before->revised;
	ends[0] = floor(fmax(((double)runs - fmax(now->below - before->below, 0)) *
				     fmax(1 - half / fmax((double)runs, 1), 0),
			     fmin((double)(now->seen - before->seen), (double)runs)));
	ends[1] = ceil((double)runs + half + fmax(now->above - before->above, 0));
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/extrapolation.h"

#include <math.h>
#include <sys/param.h>

#include "result/estimate.h"

/* On a shared core a hit can take this much longer than in calibration a moment before. */
#define COST_DRIFT 0.4
/* A call of a few nanoseconds takes about this share of the time of its probe. */
#define MIN_OWN_SHARE 0.001
/* A burst that saw nothing still allows about three runs. */
#define UNSEEN_RUNS 2

/* Where the probes took nearly all the time, the rest is lost in the doubt about their cost. */
static double exposure_ns(const struct burst_count *burst)
{
	double slowdown = burst->has_spare_time ? 0 : burst->slowdown;

	return burst->ns * fmax(1 - slowdown, COST_DRIFT * slowdown);
}

double burst_rate(const struct burst_count *burst)
{
	return burst->runs ? burst->runs / exposure_ns(burst) : 0;
}

/* A server that probes slow down finds more work in each batch, which can make up for them all. */
static double lowest_rate(const struct burst_count *burst)
{
	return burst->runs ? burst->runs / burst->ns : 0;
}

static double highest_rate(const struct burst_count *burst)
{
	return lowest_rate(burst) / fmax(1 - (1 + COST_DRIFT) * burst->slowdown, MIN_OWN_SHARE);
}

/* Lets the last burst stand for its earlier time, and for all that is pending. */
static void settle(struct extrapolation *self)
{
	struct run_estimate *settled = &self->settled;
	double ns = self->last_ns + self->pending_ns;
	double rate = burst_rate(&self->last);

	self->settled_runs += ns * rate;
	settled->slowed += ns * rate * self->last.slowdown;
	settled->below += ns * (rate - lowest_rate(&self->last));
	settled->above += ns * (highest_rate(&self->last) - rate);
	settled->squares += ns * ns;
	if (settled->bursts++)
		self->steps += pow(rate - self->previous_rate, 2);
	self->chance += (self->last.runs + UNSEEN_RUNS) / pow(exposure_ns(&self->last), 2);
	self->previous_rate = rate;
}

static double all_runs(const struct extrapolation *self)
{
	return self->settled_runs + (self->last_ns + self->pending_ns) * burst_rate(&self->last);
}

void extrapolation_begin(struct extrapolation *self, double rate, const struct burst_count *last)
{
	self->min_rate = rate;
	self->max_rate = fmax(highest_rate(last), rate);
}

void extrapolation_skip(struct extrapolation *self, double ns)
{
	self->pending_ns += ns;
	self->settled.unseen_ns += ns;
}

void extrapolation_add(struct extrapolation *self, const struct burst_count *burst)
{
	double before = all_runs(self);

	if (self->last.ns) {
		self->pending_ns /= 2;
		settle(self);
	} else if (2 * burst_rate(burst) < self->min_rate) {
		/* The rate has fallen since the probes came off, and nothing shows when. */
		self->settled.above += self->pending_ns * self->max_rate;
	}
	self->last = *burst;
	self->last_ns = self->pending_ns;
	self->pending_ns = 0;
	self->settled.revised += fabs(all_runs(self) - before);
}

void extrapolation_end(struct extrapolation *self)
{
	if (!self->last.ns)
		return;
	settle(self);
	self->last = (struct burst_count){};
	self->last_ns = self->pending_ns = 0;
}

/* Steps from burst to burst show the scatter, and a slow change of the load adds little to them. */
static double spread_of(const struct extrapolation *self)
{
	double bursts = (double)self->settled.bursts;

	return student_t95(bursts - 1) *
	       sqrt(fmax(self->steps / 2 / (bursts - 1), self->chance / bursts));
}

__u64 extrapolation_read(struct extrapolation *self, __u64 seen, struct run_estimate *estimate)
{
	struct extrapolation ended = *self;

	extrapolation_end(&ended);
	self->reported = MAX(MAX(self->reported, seen), (__u64)llround(ended.settled_runs));
	*estimate = ended.settled;
	estimate->held = (double)self->reported - round(ended.settled_runs);
	if (ended.settled.bursts >= MIN_BURSTS && !ended.pending_ns)
		estimate->spread = spread_of(&ended);
	else if (ended.settled.unseen_ns)
		estimate->unknown =
			"too few bursts have counted it; run longer, name it alone, or for a user function use 'method patch'";
	return self->reported;
}

const char *run_estimate_interval(const struct run_estimate *before, const struct run_estimate *now,
				  __u64 runs, double ends[static 2])
{
	double bursts = fmax((double)now->bursts - (double)before->bursts, 1);
	double squares = fmax(now->squares - before->squares,
			      pow(now->unseen_ns - before->unseen_ns, 2) / bursts);
	double half = now->spread * sqrt(squares) + fabs(now->held - before->held);
	double count = (double)runs;

	if (before->unseen_ns)
		half += now->revised - before->revised;
	ends[0] = floor(fmax((count - fmax(now->below - before->below, 0)) *
				     fmax(1 - half / fmax(count, 1), 0),
			     fmin((double)(now->seen - before->seen), count)));
	ends[1] = ceil(count + half + fmax(now->above - before->above, 0));
	if (now->slowed - before->slowed > MAX_SLOWDOWN * count)
		return BURSTS_TOO_SLOW;
	if (!now->unknown &&
	    (ends[1] > count * now->max_factor || ends[0] < count / now->max_factor))
		return "the bursts leave its count too uncertain; run longer, name it alone, or for a user function use 'method patch'";
	return now->unknown;
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A run count from bursts. Each burst gives a rate, which stands for the unseen time that is nearer
 * to it than to any other burst. Time is whatever clock the caller scales by.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

/*
 * What one burst saw. The probes slow the target, so the time that its runs stand for is in doubt.
 */
struct burst_count {
	double runs;
	/* How long they would have taken without probes; noise can make it < 0. */
	double exposure_ns;
	double min_ns;
	double max_ns;
};

/* The context switches of a target. */
struct switching {
	double seen; /* in a burst */
	double usual_rate; /* in a nanosecond of its CPU time, without probes */
	double each_ns; /* about what one costs it, with the sleep and the wake-up */
};

/* What a snapshot says about a count. All but `spread` and `held` are totals since the start. */
struct run_estimate {
	bool is_estimate;
	const char *unknown; /* a literal: why there is not even an estimate; or NULL */
	__u64 seen;
	/* How far the doubt in the exposures may have moved the count. */
	double below;
	double above;
	/* How far the luck of the bursts may have. */
	double spread; /* half the width of the 95% interval of one burst's rate */
	double squares; /* of the times that the bursts stand for */
	double unseen_ns;
	size_t bursts;
	/* A count never falls, and what a later burst corrects comes in a later interval. */
	double held;
	double revised;
};

/* All zeroes is one of a target that has always been probed. */
struct extrapolation {
	struct run_estimate settled; /* for the time that no later burst can stand for */
	double settled_runs;
	double steps; /* the sum of the squared changes of the rate */
	double chance; /* the sum of the variances that the rates have by chance alone */
	double rates;
	double previous_rate;
	size_t added;
	double exposure_ns; /* of those, in which a vague one counts for less */

	struct burst_count trigger; /* why the probes came off */
	bool is_confirmed; /* it was seen again some time later */
	struct burst_count last;
	unsigned int pooled; /* the bursts in `last`; 0 if there was none since they came off */
	double last_ns; /* the earlier time that `last` stands for */
	double pending_ns; /* since then */
	__u64 reported; /* the most unseen runs that a read has given */
};

/* For runs whose threads used `cpu_ns`, of which the probes are thought to have taken `cost_ns`. */
struct burst_count burst_in_cpu_time(double runs, double cpu_ns, double cost_ns);
/*
 * For runs that were spread over `elapsed_ns`, of which the probes took `cost_ns` on each CPU. A
 * CPU with time to spare does all its work anyway, and a `saturated` one does that much less.
 */
struct burst_count burst_in_elapsed_time(double runs, double elapsed_ns, double cost_ns,
					 bool saturated);
/*
 * A server that probes have slowed finds more work waiting, and sleeps less often, so each piece of
 * work takes less CPU time than usual. This adds the time of the switches that the burst lacks.
 */
void burst_allow_for_switches(struct burst_count *burst, const struct switching *switching,
			      double cost_ns);
/* Runs in a nanosecond. */
double burst_rate(const struct burst_count *burst);
/* Whether its exposure is not even known to a factor of two. */
bool burst_is_vague(const struct burst_count *burst);
void burst_scale(struct burst_count *burst, double factor);
/* Adds `from` to `into`, once that has been multiplied by `keep`. */
void burst_pool(struct burst_count *into, double keep, const struct burst_count *from);

/* The probes come off. `trigger` is what they saw last, which is too short to count as a burst. */
void extrapolation_begin(struct extrapolation *self, const struct burst_count *trigger);
/* Before the first burst: another look that is too short to count as one. */
void extrapolation_confirm(struct extrapolation *self, const struct burst_count *glimpse);
/* So much time has passed without probes. */
void extrapolation_skip(struct extrapolation *self, double ns);
void extrapolation_add(struct extrapolation *self, const struct burst_count *burst);
/* Whether the bursts so far are enough for a count. */
bool extrapolation_has_enough(const struct extrapolation *self);
/* The probes are back for good. */
void extrapolation_end(struct extrapolation *self);
/* The count, given the runs that were seen in and outside bursts. It never falls. */
__u64 extrapolation_read(struct extrapolation *self, __u64 seen, struct run_estimate *estimate);

/* The 95% interval of the `runs` between two snapshots. */
void run_estimate_interval(const struct run_estimate *before, const struct run_estimate *now,
			   __u64 runs, double ends[static 2]);

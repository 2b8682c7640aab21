/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A run count from bursts. Each burst gives a rate, which stands for the time without probes that
 * is nearer to it than to any other burst. Time is whatever clock the caller scales by.
 */
#pragma once

#include <linux/types.h>
#include <stdbool.h>
#include <stddef.h>

/* Fewer do not show how far the rates scatter. */
#define MIN_BURSTS 3
/*
 * The share of a burst's time that the probes may take. At a third, an error in their cost moves
 * the count by half as much.
 */
#define MAX_SLOWDOWN (1.0 / 3)
#define BURSTS_TOO_SLOW \
	"a probe slows it too much for bursts to give a count; 'method patch' counts every call of a user function"

/* What one burst saw. */
struct burst_count {
	double runs;
	double ns;
	double slowdown; /* the share of that time that the probes took */
	bool has_spare_time; /* so the target did as much as it would have without them */
};

/* What a snapshot says about a count. The figures from `seen` on are totals since the start. */
struct run_estimate {
	const char *unknown; /* a literal: why there is not even an estimate; or NULL */
	double max_factor; /* no count is given whose interval reaches further either way */
	double spread; /* half the width of the 95% interval of one burst's rate */
	double held; /* a count never falls, so it may be this far above the estimate */

	__u64 seen;
	size_t bursts;
	double unseen_ns;
	double squares; /* of the times that the bursts stand for */
	double slowed; /* the runs, each multiplied by its burst's slowdown */
	/* How far the doubt in the probes' cost may have moved the count. */
	double below;
	double above;
	double revised; /* by bursts that came after the time that they stand for */
};

/* All zeroes is one of a target that has always been probed. */
struct extrapolation {
	struct run_estimate settled; /* for the time that no later burst can stand for */
	double settled_runs;
	double steps; /* the sum of the squared changes of the rate */
	double chance; /* the sum of the variances that the rates have by chance alone */
	double previous_rate;
	__u64 reported; /* the most that a read has given */

	double min_rate; /* these two are from when the probes came off */
	double max_rate;
	struct burst_count last; /* since then; its `ns` is 0 if there was none */
	double last_ns; /* the earlier time that it stands for */
	double pending_ns; /* since that burst */
};

/* Runs in a nanosecond without probes. */
double burst_rate(const struct burst_count *burst);

/* The probes come off. They have seen at least `rate` of late, and `last` at the very end. */
void extrapolation_begin(struct extrapolation *self, double rate, const struct burst_count *last);
/* So much time has passed since, in bursts or not. */
void extrapolation_skip(struct extrapolation *self, double ns);
void extrapolation_add(struct extrapolation *self, const struct burst_count *burst);
/* The probes are back for good. */
void extrapolation_end(struct extrapolation *self);
/* The runs of all that time, of which bursts have seen `seen`. It never falls. */
__u64 extrapolation_read(struct extrapolation *self, __u64 seen, struct run_estimate *estimate);

/*
 * Finds the 95% interval of the `runs` between two snapshots. Returns NULL, or a literal that says
 * why they are no count.
 */
const char *run_estimate_interval(const struct run_estimate *before, const struct run_estimate *now,
				  __u64 runs, double ends[static 2]);

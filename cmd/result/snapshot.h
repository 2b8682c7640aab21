/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the methods hand over: raw integers, cumulative since the probes began. */
#pragma once

#include <stdint.h>

#include "base/dimensions.h"
#include "perf/metric.h"
#include "result/calltree.h"
#include "result/extrapolation.h"
#include "target/target.h"

/* One metric over some runs. */
struct tally {
	__u64 count; /* the runs that were measured */
	__u64 extrapolated; /* those of `count` that only stand for measured ones; see weights.h */
	__u64 sum; /* their readings, with all probe cost in them */
	__s64 nested; /* the probe cost in `sum` beyond the baseline: callees', and its own drift */
	__s64 callees; /* the corrected cost of the profiled callees in these runs */
	__u64 samples; /* behind `sum`, where the method samples */
	/* Corrected costs, clamped at 0. `buckets` is NULL where the method sees no single runs. */
	__u64 min;
	__u64 max;
	__u64 *buckets; /* owned; only the span that is in use, since targets are many */
	__u32 first_bucket;
	__u32 bucket_count;
};

struct calibration {
	bool done; /* false under `raw`: nothing is taken off */
	double per_run;
	double spread;
};

/* One metric of one target. */
struct reading {
	const struct metric *metric;
	char *error; /* why it was not measured; owned */
	struct tally tally;
	struct calibration overhead;
	struct calibration hook; /* what reaching the program costs, where that is `done` */
	double hook_alone; /* that, for a run, if no other owner shared the hook */
	bool has_syscall_cost;
	struct syscall_cost syscall_cost;
	__u64 lost[LOSS_COUNT]; /* for this metric alone */
	bool stood_still; /* it read 0 during calibration, for code that does run */
	bool sampled; /* the confidence interval follows from tally.samples */
	bool has_ci95; /* or the method gives it */
	double ci95_half;
};

/*
 * The runs that have one key in one dimension, such as those on one CPU. In by_callee and by_map, a
 * key above 0 is the kernel's id, and any other only tells entries apart.
 */
struct slice {
	__s64 key; /* or one of the SLICE_ values */
	char *name; /* where the method knows one for the key; owned */
	const char *source; /* of a caller, or NULL */
	const char *type; /* of a map, as a literal; or NULL */
	__u64 run_cnt;
	bool is_counted; /* among `sampled` slices: `run_cnt` is known, or for by_map `calls` */
	double runs_variance; /* above 0 if run_cnt is an estimate */
	__u64 calls; /* in all runs */
	__u64 packets; /* `prog bench`: those of its input that got this return value */
	struct tally tallies[METRIC_SLOTS]; /* in the order of the readings */
};

/* What the formats show as a slice's key. */
enum key_form {
	KEY_AS_NUMBER,
	KEY_AS_UNSIGNED,
	KEY_AS_NAME,
	KEY_AS_SOURCE,
};

struct slices {
	struct slice *items; /* in the order of their keys */
	size_t count;
	size_t room;
	enum key_form form;
	bool sampled; /* no single runs were seen: only each tally's `sum` is known */
};

/* What samples of the CPU clock have found of a user function. Each `value` is in ns. */
struct func_time {
	struct sample_sum self; /* in its own code */
	struct sample_sum
		total; /* with it on the stack, also in the kernel; recursion counts once */
	struct sample_sum unknown; /* with a stack that was cut short before it was seen */
	struct sample_sum all; /* of the processes */
};

/* One target. Its readings keep their order from one snapshot to the next. */
struct series {
	const struct target *target;
	const char *method;
	char *error; /* why not even its runs could be counted; owned */
	const char *hook_kind; /* a literal; NULL unless it is a program that has a hook */
	__u64 run_cnt;
	__u64 borrowed_runs; /* those of them that are runs of other programs, which lead to it */
	struct run_estimate estimate;
	__u64 lost[LOSS_COUNT]; /* for every metric */
	__u64 max_at_once; /* the runs that can overlap without nesting; 0 if unknown */
	bool adapts_every; /* so runs that were extrapolated were those of a hot target */
	bool has_self; /* tally.callees is kept */
	bool has_unknown_self; /* or it is not, since callees had no probes or did not end */
	bool has_sampled_self; /* then samples may give the time in its own code */
	bool is_only_sampled; /* so it has no runs and no tallies */
	struct func_time sampled;
	struct notes notes; /* besides the target's own */
	VEC(struct reading) readings;
	struct slices by[DIMENSION_COUNT];
};

/* Shares of CPU time, since the start. `limit` is 0 without a budget. */
struct budget_use {
	double limit;
	double used;
};

struct snapshot {
	__u64 taken_ns; /* CLOCK_REALTIME */
	__u64 elapsed_ns; /* since the probes began */
	VEC(struct series) series;
	struct notes notes; /* for every row */
	struct budget_use budget;
	const struct target *within; /* the function of `within`, or NULL */
	__u64 within_calls;
	struct call_tree tree; /* under method_config.wants_tree */
};

/* The results move at the next call of the same function. */
struct series *snapshot_add(struct snapshot *snapshot, const struct target *target,
			    const char *method);
struct reading *series_add(struct series *series, const struct metric *metric);
/* Finds the slice with that key, or adds it. */
struct slice *slices_get(struct slices *slices, __s64 key);
/* NULL if there is none. */
const struct slice *slices_find(const struct slices *slices, __s64 key);
/* Adds the runs and the tallies. */
void slice_merge(struct slice *into, const struct slice *from);
void slices_clear(struct slices *slices);
/* Takes `has_self` away if `unsure`, which may be the cost of callees, is much of the self cost. */
void series_check_self(struct series *series, const struct reading *reading, double unsure);
/* Frees the readings, slices, notes and error, and zeroes it. */
void series_clear(struct series *series);

void tally_add_bucket(struct tally *tally, __u32 bucket, __u64 count);
__u64 tally_bucket(const struct tally *tally, __u32 bucket);
/* Adds `from` to `into`, as when CPUs are summed. */
void tally_merge(struct tally *into, const struct tally *from);
/* What was added to `before`, for the caller to clear. */
struct tally tally_between(const struct tally *before, const struct tally *now);
void tally_clear(struct tally *tally);

/* A few counts are derived from others, and may step back while runs are in flight. */
static inline __u64 growth(__u64 before, __u64 now)
{
	return now > before ? now - before : 0;
}

/* Why not even the series' runs could be counted, or NULL. */
static inline const char *series_failure(const struct series *series)
{
	return series->error ?: series->target->error;
}

/* The text of a note that says that runs are missing from the counts, or NULL. */
const char *snapshot_gap(const struct snapshot *snapshot);
void snapshot_clear(struct snapshot *snapshot);
/* Multiplies the figures of metrics that have a scale. Call it once. */
void snapshot_scale(struct snapshot *snapshot);

const char *loss_name(enum loss loss);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Rows, as every format prints them. They point into the targets and metrics of their snapshots. */
#pragma once

#include "cli/args.h"
#include "host/machine.h"
#include "result/places.h"
#include "result/snapshot.h"

/* The cost of one run. */
struct cost {
	bool has_mean;
	bool has_range; /* min to max */
	double mean;
	__u64 min;
	__u64 p50;
	__u64 p90;
	__u64 p99;
	__u64 p999;
	__u64 max;
};

/* The part of a row that has one key. The members mean what those of struct row do. */
struct row_slice {
	bool has_key; /* false for "(other)" and its like */
	bool has_runs;
	bool has_value;
	__s64 key;
	char *name; /* owned; may be NULL, and may hold any bytes */
	const char *source;
	const char *type;
	bool has_calls;
	double calls; /* for one run of the row */
	__u64 run_cnt;
	double runs_half; /* of the 95% interval of an estimated run_cnt, or 0 */
	__u64 measured_cnt;
	__u64 value;
	__u64 value_raw;
	__u64 value_probes;
	__u64 packets;
	struct cost per_run;
};

struct row_slices {
	struct row_slice *items;
	size_t count;
	size_t room;
	const struct dimension_spec *dimension; /* NULL unless it was asked for */
	bool known; /* false where the target ran and the method cannot tell its runs apart */
	bool has_packets;
	enum key_form form;
};

struct row_bucket {
	__u64 upper; /* the highest value in it */
	__u64 count;
};

/* What reaching a program costs, outside the program. */
struct row_hook {
	const char *kind; /* NULL for a row to which no hook applies */
	struct calibration cost;
	bool has_total;
	__u64 total; /* the row's value, the hook's cost for all runs, and `syscall_cost` */
	bool has_syscall_cost;
	__u64 syscall_cost; /* its part of what tracing adds to every system call */
	/* The same three, if no other owner shared any of that. */
	struct {
		double per_run;
		__u64 total;
		__u64 syscall_cost;
	} alone;
};

/* Some CPU time, as samples estimate it. */
struct sampled_time {
	bool known;
	__u64 value;
	double share; /* of the CPU time of the processes */
	double ci95[2];
};

struct row_sampled {
	bool known;
	bool is_all; /* the row has nothing but these figures */
	__u64 all;
	struct sampled_time self;
	struct sampled_time total;
};

struct row {
	const struct target *target;
	const struct metric *metric;
	const char *method;
	char *error;
	bool has_runs; /* false: run_cnt is unknown */
	bool has_value; /* false: there is no total for all runs */
	bool has_raw; /* value_raw is known */
	bool has_self;
	bool has_self_total;
	bool has_ci95;
	bool has_samples;
	bool is_estimate; /* run_cnt is */
	bool has_run_cnt_ci95;
	bool is_folded; /* no sample fell in its target, so text only counts that */
	__u64 run_cnt;
	__u64 own_runs; /* those that began in the target, and not in a program that leads to it */
	__u64 seen_cnt;
	double run_cnt_ci95[2];
	__u64 measured_cnt;
	__u64 value;
	__u64 value_raw;
	__u64 value_probes; /* the part of value_raw that calibration puts down to the probes */
	__u64 samples;
	struct cost per_run;
	double self_mean;
	__u64 self_total;
	bool may_overlap; /* with other rows, by an unknown amount */
	bool has_share;
	double share; /* its own cost, as a fraction of that of all targets */
	double ci95[2];
	double resolution; /* how far the probes' drift can move a run's cost; 0 if it cannot */
	struct calibration overhead;
	struct row_hook hook;
	struct row_sampled sampled;
	__u64 lost[LOSS_COUNT];
	struct notes notes;
	VEC(struct row_bucket) histogram; /* with view.hist; buckets that are not empty */
	struct row_slices by[DIMENSION_COUNT];
	struct place_costs places[PLACE_KINDS];
};

/* Whether it was to be estimated from samples, and none fell in its runs. */
static inline bool row_lacks_samples(const struct row *row)
{
	return row->has_samples && !row->samples && (row->run_cnt || row->sampled.is_all);
}

static inline bool row_is_in_ns(const struct row *row)
{
	return !strcmp(row->metric->unit, "ns");
}

/* Whether run_cnt is that of the programs that lead to its target, whose own was not counted. */
static inline bool row_is_per_entry_run(const struct row *row)
{
	return notes_have(&row->notes, NOTE_PER_ENTRY_RUN);
}

struct report {
	__u64 timestamp_ns; /* CLOCK_REALTIME, at its end */
	__u64 duration_ns;
	struct machine machine;
	struct view view;
	VEC(struct row) rows; /* a target's rows are neighbours */
	struct notes notes; /* for every row */
	struct budget_use budget;
	size_t idle; /* targets left out because they never ran */
	size_t folded; /* targets whose rows are */
	size_t cut; /* targets left out by `limit` */
	const struct target *within;
	__u64 within_calls;
	struct targets owners; /* those of the rows, under `group owner` */
	struct call_tree tree; /* sorted */
};

/* What happened from `before` (NULL: the start) to `now`, sorted and cut as `view` says. */
struct report *report_between(const struct snapshot *before, const struct snapshot *now,
			      const struct view *view, const struct machine *machine);
/* The rows of `programs`, which must have the idle ones too, added up for each owner. */
struct report *report_by_owner(const struct report *programs, const struct view *view);
/* Adds no_breakdown to the rows that lack a histogram or a breakdown that `asked` names. */
void report_note_missing_views(struct report *report, const struct view *asked);
/* The slice's key as text, for the caller to free; NULL if it has none. */
char *row_slice_key(const struct row_slices *slices, const struct row_slice *slice);
/* How many rows, from `first` on, belong to its target. */
size_t report_rows_of_target(const struct report *report, const struct row *first);
void report_free(struct report *report);
DEFINE_CLEANUP(struct report *, report_free)

/* The share of a row that falls to one call of the function of `within`. */
struct per_call {
	const char *function;
	__u64 calls;
	double runs;
	double value;
};

struct per_call per_call_of(const struct report *report, const struct row *row);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A result that was saved earlier, and what it says about each cost. */
#pragma once

#include "base/names.h"
#include "diff/code_costs.h"
#include "host/machine.h"
#include "perf/metric.h"
#include "target/target.h"

#define SAVED_MAX_CODE_COSTS 4096

/* The runs of a row that have one return value. */
struct saved_return {
	__s64 ret;
	double runs;
	double mean;
	double min;
	double p50;
	double p90;
	double p99;
	double p999;
	double max;
};

/* It owns its strings. A figure that the file does not give is NAN. */
struct saved_row {
	const struct target *target;
	char *metric;
	char *method;
	char *error; /* or NULL */
	char *period; /* the same for the rows of one run or interval, and for no others */
	bool in_ns;
	bool steady; /* see metric_is_steady() */
	bool exact; /* see metric_is_exact() */
	bool raw;
	bool near_overhead; /* it has that note */
	enum note_id gap; /* a note of its own that says that the run was not whole, or none */
	bool dead; /* its counter never counted */
	bool has_runs;
	double runs; /* 0 if unknown */
	double runs_half; /* of the interval of an estimated count, or 0 */
	double measured;
	double mean;
	double min;
	double p50;
	double p90;
	double p99;
	double p999;
	double max;
	double ci95_half;
	double overhead; /* what was taken off each run, or 0 */
	double overhead_spread; /* how much its calibration varied, or 0 */
	double resolution; /* how far `mean` may be from the figure that it was rounded from */
	VEC(struct saved_return) by_ret;
	struct code_costs code[CODE_KINDS];
};

struct saved {
	const char *name; /* for messages; borrowed */
	VEC(struct saved_row) rows;
	struct targets targets;
	struct names names; /* of stages and maps */
	struct machine machine; /* that of the first row; empty where unknown */
	bool nameless; /* bpftool's, whose rows do not say what they are about */
};

void saved_clear(struct saved *saved);

struct saved_cost {
	double mean; /* NAN if no row has one */
	double half_width; /* of the range in which another such measurement should fall */
	double bias; /* how far off the mean may be besides, where rows are near_overhead */
	bool near_overhead;
	bool assumed; /* the rows say nothing about their noise */
	bool summed; /* a period has several rows */
};

/* Sums the rows of one metric of one target. Those of a period must be neighbours. */
struct saved_cost saved_cost_of(const struct saved_row *rows, size_t count);
/* The same for a percentile in place of the mean, and for one return value unless `ret` is NULL. */
struct saved_cost saved_cost_by(const struct saved_row *rows, size_t count, enum stat_id stat,
				const __s64 *ret);
/*
 * The runs of all the rows, as `mean`. `periods` gets how many results or intervals they come from.
 */
struct saved_cost saved_runs_of(const struct saved_row *rows, size_t count, size_t *periods);

/* The mean of their stages or maps. Free it with vec_free(). */
struct code_costs saved_code_of(const struct saved_row *rows, size_t count, enum code_kind kind);

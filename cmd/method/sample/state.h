/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of the `sample` method share. */
#pragma once

#include "base/backoff.h"
#include "method/plan.h"
#include "method/sample/slices.h"
#include "method/sample/turns.h"
#include "method/stats.h"

/* One metric of one target. */
struct share {
	__u64 weight; /* since the last read */
	__u64 callees; /* the part of it in other targets that this one called */
	struct tally tally; /* up to the last read */
	double period;
};

struct sampled {
	struct target *target;
	const char *refusal;
	struct tracked *tracked;
	const struct sampled *whole; /* the target for all of its program, or NULL */
	struct owners *owners; /* by function; only the first target of a program has them */
	struct entries entries; /* its own program is among them */
	bool has_callees;
	bool has_chain; /* it takes in the programs that it leads to */
	bool ended; /* an entry program is gone, and its successor's runs would not be counted */
	__u64 run_cnt;
	__u64 borrowed_runs;
	__u64 paused_runs;
	__u64 settled_runs; /* those two at the last read */
	__u64 settled_paused;
	__u64 last_sample;
	struct share shares[METRIC_SLOTS];
	struct sample_slices slices;
};

/* The targets that one function's code belongs to. Either may be NULL. */
struct owners {
	struct sampled *func;
	struct sampled *prog;
};

struct sampling {
	struct method method;
	struct sampler *sampler;
	int stats_fd;
	struct metric_plan plan;
	struct entry_progs entry_progs;
	VEC(struct stage *) stages; /* by id */
	struct turns turns;
	struct ksyms ksyms; /* for by_map */
	VEC(struct sampled *) targets;
	size_t attached; /* the first so many of them */
	size_t started;
	__u64 samples;
	const char *no_cgroups; /* why by_cgroup is left out, or NULL */
	struct backoff callers; /* for finding those that come later */
};

static inline bool is_sampled(const struct sampling *self, size_t metric)
{
	return !self->plan.missing[metric] &&
	       self->plan.metrics->items[metric].source != METRIC_RUNS;
}

/* Whether it was asked what only the stages of its targets tell. */
static inline bool has_stages(const struct sampling *self)
{
	return sample_slices_of_code(self->method.config);
}

/* read.c: brings its runs up to those of its entry programs. */
void sampled_count_runs(struct sampled *sampled);
int sample_read(struct method *method, struct snapshot *snapshot);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of the method for kernel functions share. */
#pragma once

#include "kernel_abi.h"
#include "method/kernel/kernel.h"
#include "method/plan.h"
#include "method/throttle/throttle.h"
#include "method/store.h"
#include "target/kernel/functions.h"

/* It needs the types of kernel_abi.h. */
#include "kernel.skel.h"

/* The kernel has this one for its own tests. It adds 1 to its argument, and the other calls it. */
#define EMPTY_FUNCTION "bpf_fentry_test1"
#define EMPTY_CALLER "bpf_prog_test_run_tracing"

enum end {
	END_EXIT, /* it comes on first, so that no call is opened that cannot be closed */
	END_ENTRY,
	ENDS,
};

/* A function and its two probes. */
struct probed_kfunc {
	struct kernel_probes *probes;
	const struct target *target; /* NULL for those of calibration */
	__u32 index; /* of its site */
	int prog_fds[ENDS];
	int link_fds[ENDS];
	char *error; /* why it was never attached */
	bool has_other_tracer;
	__u64 given_up; /* calls that were open when its probes came off */
	struct throttle throttle;
};

struct kernel_probes {
	struct method method;
	VEC(struct probed_kfunc) funcs; /* by site */
	size_t target_count;
	struct metric_plan plan;
	struct store store;
	struct kernel_bpf *skel;
	struct kernel_site *sites; /* mapped */
	struct kernel_counts *counts; /* mapped */
	__u64 *call_tags; /* mapped */
	struct calibration baselines[METRIC_SLOTS];
	struct price price;
	struct throttler throttler;
	__u32 latest_link; /* up to which other tracers have been looked for */
	bool stopped;
};

static inline __u32 kernel_cpu_limit(const struct kernel_probes *self)
{
	return self->plan.counters->cpu_limit;
}

static inline struct kernel_site *kfunc_site(const struct probed_kfunc *func)
{
	return &func->probes->sites[func->index];
}

static inline volatile struct kernel_counts *kfunc_counts(const struct probed_kfunc *func,
							  __u32 cpu)
{
	return &func->probes->counts[func->index * kernel_cpu_limit(func->probes) + cpu];
}

/* load.c: makes the maps, and loads the programs that are copied. */
int kernel_probes_load(struct kernel_probes *self);
void kernel_probes_unload(struct kernel_probes *self);
/* Whether the probes read that metric of the set. */
bool kernel_probes_read(const struct kernel_probes *self, size_t metric);
/* Where pinned counters do not all fit on the PMU, gives it to the next group when that is due. */
void kernel_probes_take_turns(struct kernel_probes *self);
/* These log nothing. The programs stay loaded while the links come and go. */
int kfunc_load(struct probed_kfunc *func, const struct kernel_func *code);
int kfunc_attach(struct probed_kfunc *func);
void kfunc_detach(struct probed_kfunc *func);
/* After that, for the calls that were open, whose exits no probe will see. */
void kfunc_free_slots(const struct probed_kfunc *func);
void kfunc_unload(struct probed_kfunc *func);

/* calibrate.c: finds the baselines and the price, and hands the costs to the probes. */
int kernel_probes_calibrate(struct kernel_probes *self);

/* series.c: one function's counts, summed over the CPUs. */
struct kernel_counts kfunc_totals(const struct probed_kfunc *func);
/* Adds a series for each of `only`, or with NULL for every target. */
int kernel_probes_add_series(struct kernel_probes *self, const struct indices *only,
			     struct snapshot *snapshot);

/* throttle.c */
extern const struct throttle_ops kernel_throttle_ops;

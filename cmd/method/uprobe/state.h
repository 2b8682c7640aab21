/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * What the files of the uprobe method share. Functions that fail have logged why, unless they say.
 */
#pragma once

#include "host/processes.h"
#include "method/uprobe/attach/kernel_link.h"
#include "method/plan.h"
#include "method/store.h"
#include "method/uprobe/layout.h"

struct uprobe_bpf;
struct scope;
struct uprobe_budget;
struct calibrator;
struct code_check;

/* The cost of one kind of hit. */
struct hit_cost {
	struct calibration windows[METRIC_SLOTS]; /* what falls into the function's own readings */
	struct calibration whole[METRIC_SLOTS]; /* all of it, as a caller's readings have it */
	double hit_ns;
};

/* What a hit costs for each link that the kernel passes over because it is another process's. */
struct other_links {
	size_t count; /* how many there are now */
	size_t most;
	size_t calibrated_with; /* 0 while the cost is unknown */
	double each[METRIC_SLOTS];
	double each_ns;
};

struct recalibration {
	struct calibrator *calibrator; /* the rounds so far; or NULL */
	__u64 due_ns;
	__u64 hits; /* as of the last result; without new ones there is no need for another */
};

struct slowdown_reading {
	__u64 taken_ns;
	__u64 cpu_ns;
	__u64 held_ns;
	double cost_ns;
};

struct slowdown {
	__u64 hits;
	double hits_ns;
	__u64 loads[FILE_BITS];
	double breakpoints; /* that the kernel has written for those */
	double loads_ns;
	bool knows_breakpoint_ns;
	double breakpoint_ns;
	__u64 known_cpu_ns; /* the target has used at least this much */
	__u64 checked_ns;
	struct slowdown_reading last; /* when the cost was last set against the CPU time */
	bool warned;
};

struct uprobes {
	struct method method;
	struct targets targets; /* borrowed, all but the list */
	struct method_config *config;
	enum uprobe_kind kind;
	bool measuring; /* false when nothing needs the end of a call */
	bool stopped;
	bool may_emulate_ret; /* some returns are POINT_EMULATE_RET */
	bool is_first_attach; /* no other tracer can have come since those were chosen */
	__u32 thread_features_offset;

	struct probed_func *funcs; /* by target index, then CALIBRATION_FUNCS more */
	size_t target_count;
	struct func_plan calibration_plans[CALIBRATION_FUNCS];
	struct layout layout;
	struct point_ranges ranges; /* one for each file */
	struct point_ranges link_groups; /* what has links of its own: those, or parts of them */
	struct point_ranges calibration_ranges;
	__u64 sled_offset;
	struct hit_cost hit_costs[HIT_KINDS];
	struct recalibration recalibration;
	bool stood_still[METRIC_SLOTS]; /* the metric read 0 for code that does run */
	__u64 own_task; /* the main thread's key in the map of threads */
	struct other_links other_links;
	struct slowdown slowdown;

	struct uprobe_bpf *skel;
	struct point *points; /* the kernel's copy of the layout's, mapped */
	struct func_counts *counts; /* by target, mapped */
	struct store store;
	struct metric_plan plan;
	struct scope *scope;
	struct code_check *code_check;
	struct uprobe_budget *budget; /* or NULL */
	struct closer *closer;
	struct fds calibration_links;
	struct fds
		trial_links; /* of uprobes_preflight(), if closing them at once would be too slow */
};

/* harm.c: refuses, or leaves out, what would crash or mislead the target. */
int uprobes_check_harm(struct uprobes *uprobes);
/* Whether that release kills a process under seccomp when a return probe fires. */
bool uprobes_release_trips_seccomp(const char *release);
/* Whether the function with that symbol is known to use its return address, or to have none. */
bool uprobes_needs_return_address(const char *symbol);

/* preflight.c: leaves out, or only counts, functions with an instruction that cannot be probed. */
int uprobes_preflight(struct uprobes *uprobes);

/* emulate_ret.c: marks the returns that are POINT_EMULATE_RET. */
void uprobes_choose_emulated_rets(struct uprobes *uprobes);

/* load.c: opens the counters, loads the programs, and attaches all but the uprobes. */
int uprobes_load(struct uprobes *uprobes);
/* Where pinned counters do not all fit on the PMU, gives it to the next group. */
void uprobes_take_turns(const struct uprobes *uprobes);
/*
 * Probes the range for one process, for all with 0, or for COOKIE_FAMILY. Nothing is logged, and
 * any thread may call.
 */
int uprobes_attach(const struct uprobes *uprobes, const struct point_range *range, __u32 whose,
		   struct fds *links);
void uprobes_unload(struct uprobes *uprobes);
bool uprobes_any_point_has(const struct uprobes *uprobes, enum point_flag flag);
/* The cause and the remedy for such an error. The caller frees it. */
char *uprobes_explain(const struct uprobes *uprobes, int err);
/* Logs "WHAT: CAUSE" and returns `err`. */
int uprobes_refuse(const struct uprobes *uprobes, int err, const char *what);
/* Whether the probes read that metric of the set. */
bool uprobes_reads(const struct uprobes *uprobes, size_t metric);

/* calibration_funcs.c: sets up the functions of calibration for the kinds of hit in the layout so
 * far. */
int uprobes_plan_calibration_funcs(struct uprobes *uprobes);
/* Calls a function that was written in assembly, with one argument. */
void calibration_call_code(const void *code, const void *callee);
/* Calls the function of one kind of hit, or its twin without probes. */
void calibration_call(unsigned int hit_kind, bool probed);
/* Has CALIBRATION_CALLER call it CALIBRATION_NESTED_CALLS times. */
#define CALIBRATION_NESTED_CALLS 4
void calibration_call_nested(unsigned int hit_kind, bool probed);
/* At uprobes->sled_offset in our own file lie so many instructions, 4 bytes apart. */
#define CALIBRATION_SLED_POINTS 128
/* How many instructions it has that an empty function does not. */
unsigned int calibration_instructions(unsigned int hit_kind);

/* calibrate.c: fills hit_costs, and hands them to the probes. */
int uprobes_calibrate(struct uprobes *uprobes);
/* Follows the machine's speed. Call it often: it spends about that share of the time. */
void uprobes_recalibrate(struct uprobes *uprobes, double share);
void uprobes_clear_calibrator(struct uprobes *uprobes);
/* Times one kind of idle hit anew, and returns its cost. */
double uprobes_time_idle_hit(struct uprobes *uprobes, unsigned int hit_kind);

/* side_costs.c: how long the kernel takes to write one breakpoint into a process that maps a file;
 * or 0. */
double uprobes_time_breakpoint(struct uprobes *uprobes);
/* How much longer a hit takes once the caches were filled anew, and the least time for that. */
double uprobes_time_cold_hit(const struct uprobes *uprobes, double *evict_ns);
/* Tells the probes what a hit pays for the links of other processes, and calibrates that if need
 * be. */
void uprobes_update_other_links(struct uprobes *uprobes);

static inline double uprobes_other_links_ns(const struct uprobes *uprobes)
{
	return (double)uprobes->other_links.count * uprobes->other_links.each_ns;
}

/* read.c: adds a series for each of those functions, with what the probes have recorded. */
int uprobes_add_series(const struct uprobes *uprobes, const struct indices *funcs,
		       struct snapshot *snapshot);
/* Withdraws what is in doubt from the series with that index, once its count is complete. */
void uprobes_judge_series(const struct uprobes *uprobes, size_t func, struct snapshot *snapshot,
			  size_t index);
void uprobes_note_other_links(const struct uprobes *uprobes, struct notes *notes);

/*
 * slowdown.c: adds the cost of a point's new hits, at today's price, to its function and the sum,
 * and returns it.
 */
double uprobes_charge_point(struct uprobes *uprobes, size_t index);
/* Does that for all, unless the budget does, and returns all the CPU time that the probes have
 * cost. */
double uprobes_charge_all(struct uprobes *uprobes);
/* The first is called often, and warns once if the probes are costly. */
void uprobes_check_slowdown(struct uprobes *uprobes);
void uprobes_note_slowdown(struct uprobes *uprobes, struct snapshot *snapshot);

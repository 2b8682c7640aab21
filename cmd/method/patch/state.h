/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of this folder share. */
#pragma once

#include "method/account.h"
#include "method/patch/calibrate.h"
#include "method/patch/processes.h"
#include "method/patch/points.h"
#include "method/patch/ticks.h"
#include "result/record.h"

/* The cells of all threads that have one function and one key. */
struct cell_sum {
	__u32 func;
	int by; /* a dimension, or WHOLE */
	__s64 key;
	char name[PROCESS_NAME_SIZE];
	__u64 runs;
	__u64 untimed;
	bool has_untimed_callees;
	struct tally tally; /* its `nested` still includes the baseline */
};
#define WHOLE (-1)

struct cell_sums {
	struct cell_sum *items;
	size_t count;
	size_t room;
};

struct record_reader {
	__u64 next; /* the number of the next record to read */
	__u64 waited_since_ns; /* for that record to be complete; or 0 */
	struct record_totals totals;
};

struct patcher {
	struct method method;
	const struct method_config *config;
	struct targets targets; /* borrowed */
	struct patches patches;
	bool is_planned;
	struct hook_memory memory;
	struct ticks ticks;
	struct patch_calibrator calibrator;
	struct patch_costs costs; /* as last measured */
	struct calibration overhead; /* in ns: the first window, which the rows take off */
	__u64 calibrated_ns;
	VEC(struct injected_file) files;
	struct injection injection;
	struct injector *injector;
	struct hooked_list processes;
	__u64 retired_ns;
	struct cell_sums retired; /* of the processes that have ended */
	size_t retired_merged; /* how many there were after the last merge */
	struct call_tree retired_tree;
	struct record_reader reader;
	struct patch_budget *budget;
	bool is_stopped;
};

static inline const struct hook_settings *patcher_settings(const struct patcher *self)
{
	return &self->memory.hook->settings;
}

/* A sum of the hook's, in ns. */
static inline double patcher_ns(const struct patcher *self, __s64 ticks)
{
	return (double)ticks * self->ticks.ns_per_tick / (1 << TICK_FRACTION_BITS);
}

/* settings.c: why the method cannot give what is asked for these targets, or NULL. */
char *patch_refusal(const struct method_config *config, const struct targets *targets);
struct hook_settings patch_settings(const struct patcher *self);
void patch_set_funcs(struct patcher *self);
/* Turns a register into the number that the argument has. False if it has no place. */
bool patch_arg_value(const struct patcher *self, __u32 func, size_t index, __u64 *word);

/* sums.c: appends the process's cells. */
void cell_sums_add(struct cell_sums *sums, const struct patcher *self,
		   const struct hooked_process *process);
/* Sorts them by function, dimension and key, and leaves one of each. */
void cell_sums_merge(struct cell_sums *sums);
void cell_sums_clear(struct cell_sums *sums);
/* Has the callers in the process's new cells named, while its files are known. */
void patch_describe_callers(const struct patcher *self, struct hooked_process *process);

/* tree.c */
void patch_add_tree(struct call_tree *tree, const struct patcher *self,
		    const struct hooked_process *process);

/* collect.c: keeps what processes that have ended have left, and frees their memory. */
void patch_retire(struct patcher *self);
/* Fills empty sums with all that has been counted, and merges them. */
void patch_collect(struct patcher *self, struct cell_sums *sums);
/* What the hook has cost for the calls of a sum that is WHOLE, and for one that it does not time.
 */
double patch_cost_ns(const struct patcher *self, const struct cell_sum *whole);
double patch_untimed_ns(const struct patcher *self, __u32 func);

/* budget.c: all but the first do nothing without a budget. */
void patch_budget_start(struct patcher *self);
void patch_budget_service(struct patcher *self);
void patch_budget_report(struct patcher *self, const struct cell_sums *sums,
			 struct snapshot *snapshot);
void patch_budget_free(struct patch_budget *budget);

/* read.c */
int patch_read(struct method *method, struct snapshot *snapshot);

/* records.c */
extern const struct method_record_ops patch_record_ops;
/* How many records the hook has begun to write. */
__u64 patch_records_head(const struct patcher *self);

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the shared memory to a snapshot. Nothing is reset, so it can be done at any time. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/patch/state.h"
#include "method/slowdown.h"

/* A script that starts a few programs stays below this. */
#define MIN_NOTED_HOLD_NS (100 * NS_PER_MS)

/* The rows take off the first baseline, so `nested` keeps only how far it has moved since. */
static struct tally take_tally(const struct patcher *self, struct cell_sum *sum)
{
	struct tally tally = sum->tally;

	tally.nested -= llround(self->overhead.per_run * (double)tally.count);
	sum->tally = (struct tally){};
	return tally;
}

/* Returns the reading for `time`, if there is one. */
static struct reading *add_readings(const struct patcher *self, const struct patched_func *func,
				    struct series *series)
{
	const char *count_only = func->count_only ?: func_plan(func->target)->count_only;
	const struct metric_set *metrics = &self->config->metrics;
	struct reading *time = NULL;

	for (size_t i = 0; i < metrics->count; i++) {
		if (metrics->items[i].source == METRIC_TIME ||
		    metrics->items[i].source == METRIC_RUNS)
			series_add(series, &metrics->items[i]);
	}
	vec_for(reading, &series->readings)
		time = reading->metric->source == METRIC_TIME ? reading : time;
	if (func->count_only)
		notes_add(&series->notes, NOTE_COUNT_ONLY, "%s", func->count_only);
	if (time && count_only)
		time->error = xasprintf("its calls are only counted: %s", count_only);
	if (!time || count_only || series_failure(series))
		return NULL;
	time->overhead = self->overhead;
	return time;
}

static void add_whole(const struct patcher *self, const struct hook_func *shared,
		      struct cell_sum *sum, struct series *series, struct reading *time)
{
	__u64 uncounted = __atomic_load_n(&shared->uncounted, __ATOMIC_RELAXED);
	__u64 ended;

	series->run_cnt = sum->runs + uncounted;
	for_each_dimension(by) {
		if (uncounted && self->config->by[by] && !dimension_rule(by).no_other)
			slices_get(&series->by[by], SLICE_OTHER)->run_cnt += uncounted;
	}
	if (!time)
		return;
	series->has_unknown_self = sum->has_untimed_callees;
	series->has_self =
		(self->patches.funcs.count > 1 || sum->tally.callees) && !sum->has_untimed_callees;
	time->tally = take_tally(self, sum);
	series_check_self(series, time, patcher_ns(self, (__s64)shared->unsure_self));
	series->lost[LOSS_TABLE_FULL] = uncounted + shared->table_full;
	series->lost[LOSS_NO_EXIT] = shared->no_exit;
	if (!(patcher_settings(self)->flags & HOOK_SKIPS))
		series->lost[LOSS_READ_FAILED] = sum->untimed;
	ended = time->tally.count - time->tally.extrapolated + sum->untimed +
		series->lost[LOSS_TABLE_FULL];
	/* Until the run is over, a call that is open may yet end. */
	if (self->is_stopped)
		series->lost[LOSS_NO_EXIT] = growth(ended, series->run_cnt);
}

static void add_slice(const struct patcher *self, struct cell_sum *sum, struct series *series,
		      const struct reading *time)
{
	struct slice *slice;

	if (!self->config->by[sum->by])
		return;
	if (sum->key == SLICE_OTHER && sum->by == BY_RET) {
		notes_add(&series->notes, NOTE_PARTIAL_BREAKDOWN,
			  "it returns too many different values for by_ret to count all");
		return;
	}
	slice = slices_get(&series->by[sum->by], sum->key);
	slice->run_cnt += sum->runs;
	if (*sum->name)
		slice->name = xstrdup(sum->name);
	if (time)
		slice->tallies[time - series->readings.items] = take_tally(self, sum);
}

/* Takes the function's sums from `*next` on. */
static void add_series(const struct patcher *self, __u32 index, const struct cell_sums *sums,
		       size_t *next, struct snapshot *snapshot)
{
	const struct patched_func *func = &self->patches.funcs.items[index];
	struct series *series = snapshot_add(snapshot, func->target, self->method.ops->name);
	struct cell_sum *sum = *next < sums->count ? &sums->items[*next] : NULL;
	bool has_run = sum && sum->func == index && sum->by == WHOLE;
	struct reading *time;

	series->error = xstrdup(func->error);
	if (func->error)
		notes_add(&series->notes, NOTE_NOT_PATCHED, "%s", func->error);
	time = add_readings(self, func, series);
	add_whole(self, &self->memory.shared->funcs[index], has_run ? sum : &(struct cell_sum){},
		  series, time);
	for (; *next < sums->count && sums->items[*next].func == index; ++*next) {
		if (sums->items[*next].by != WHOLE)
			add_slice(self, &sums->items[*next], series, time);
	}
}

static void add_tree(const struct patcher *self, struct snapshot *snapshot)
{
	call_tree_add(&snapshot->tree, NULL, &self->retired_tree);
	vec_for(process, &self->processes.list)
		patch_add_tree(&snapshot->tree, self, *process);
	if (self->memory.shared->is_tree_partial)
		notes_add(
			&snapshot->notes, NOTE_PARTIAL_BREAKDOWN,
			"the call tree has too many paths, so some end early; name fewer functions");
}

static void take_failures(struct patcher *self)
{
	for (size_t i = 0; self->injector && i < self->patches.files.count; i++) {
		const struct patched_file *file = self->patches.files.items[i];

		for (size_t at = 0; at < file->points.count; at++) {
			const struct patch_point *point = &file->points.items[at];
			char *why = point->stub == STUB_NONE
					    ? NULL
					    : injector_point_failure(self->injector, i, at);

			if (why)
				patched_func_fail(&self->patches.funcs.items[file->funcs.items[at]],
						  patch_point_is_entry(point), why);
		}
	}
}

static void note_slowdown(const struct patcher *self, const struct cell_sums *sums,
			  struct snapshot *snapshot)
{
	double held_ns = self->injector ? (double)injector_held_ns(self->injector) : 0;
	struct func_costs costs = {};
	double total_ns = 0;

	vec_for(sum, sums) {
		double ns = sum->by == WHOLE ? patch_cost_ns(self, sum) : 0;

		if (ns > 0)
			*vec_push(&costs) = (struct func_cost){
				self->patches.funcs.items[sum->func].target->name, ns
			};
		total_ns += ns;
	}
	if (held_ns < MIN_NOTED_HOLD_NS)
		held_ns = 0;
	if (total_ns >= NS_PER_MS || held_ns)
		slowdown_note(snapshot, total_ns, held_ns, &costs);
	vec_free(&costs);
}

int patch_read(struct method *method, struct snapshot *snapshot)
{
	struct patcher *self = (struct patcher *)method;
	AUTO(cell_sums_clear) struct cell_sums sums = {};
	size_t next = 0;

	take_failures(self);
	patch_collect(self, &sums);
	note_slowdown(self, &sums, snapshot);
	patch_budget_report(self, &sums, snapshot);
	for (__u32 i = 0; i < self->patches.funcs.count; i++)
		add_series(self, i, &sums, &next, snapshot);
	if (patcher_settings(self)->flags & HOOK_TREE)
		add_tree(self, snapshot);
	if (self->injector)
		injector_add_notes(self->injector, &snapshot->notes);
	return 0;
}

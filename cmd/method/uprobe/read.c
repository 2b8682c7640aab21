// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* From the probes' maps to a snapshot. Nothing is reset, so it can be done at any time. */
#include <math.h>
#include <sys/param.h>

#include "base/clock.h"
#include "method/uprobe/code_check.h"
#include "uprobe.skel.h"

/*
 * A function has the note `contended` once this share of its calls, and so many, have overlapped.
 */
#define CONTENDED_SHARE 0.1
#define CONTENDED_LEAST 20

struct reader {
	const struct uprobes *uprobes;
	struct series **series; /* by the probes' number for a target; NULL for one to skip */
	int reading_of[METRIC_SLOTS]; /* by metric; -1 for one that gets no row */
};

static void add_reading(const struct uprobes *uprobes, const struct probed_func *func,
			struct series *series, size_t metric)
{
	struct reading *reading = metric_plan_add_reading(&uprobes->plan, metric, series);

	if (!uprobes_reads(uprobes, metric) || func->pairing == PAIR_LEFT_OUT)
		return;
	if (func->pairing == PAIR_NONE) {
		reading->error = xasprintf("its calls are only counted: %s",
					   func->count_only ?: func->plan->count_only);
		return;
	}
	reading->stood_still = uprobes->stood_still[metric];
	reading->overhead = uprobes->hit_costs[probed_func_window(func)].windows[metric];
	if (!reading->overhead.done && !uprobes->config->raw)
		reading->error = xstrdup(
			"the counter never had a place on the PMU during calibration; ask for fewer metrics, or add 'raw'");
}

static void add_series(struct reader *reader, const struct probed_func *func,
		       struct snapshot *snapshot)
{
	const struct uprobes *uprobes = reader->uprobes;
	struct series *series = snapshot_add(snapshot, func->target, "uprobe");

	series->error = xstrdup(func->error);
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (reader->reading_of[i] >= 0)
			add_reading(uprobes, func, series, i);
	}
	if (func->count_only)
		notes_add(&series->notes, NOTE_COUNT_ONLY, "%s", func->count_only);
	if (uprobes->measuring && probed_func_is_instant(func))
		notes_add(&series->notes, NOTE_NEAR_OVERHEAD,
			  "the cost is too small to tell from the probes' own");
}

/* How far the cost of a hit may be off, as a share of it. */
static double hit_cost_doubt(const struct uprobes *uprobes, size_t metric)
{
	double spread = 0;
	double cost = 0;

	for (unsigned int hit_kind = 0; hit_kind < HIT_KINDS; hit_kind++) {
		const struct calibration *known = &uprobes->hit_costs[hit_kind].whole[metric];

		if (known->done) {
			spread += known->spread;
			cost += known->per_run;
		}
	}
	return cost > 0 ? spread / cost : 0;
}

/* Returns the calls that have ended, measured or lost. */
static __u64 finish_reading(const struct reader *reader, size_t target, size_t metric)
{
	struct reading *reading =
		&reader->series[target]->readings.items[reader->reading_of[metric]];
	const struct other_links *others = &reader->uprobes->other_links;
	__u64 ended = reading->tally.count;

	/* Passing the links of other processes is mostly cache misses, which vary by half. */
	if (reading->overhead.done)
		reading->overhead.spread += (double)others->most * others->each[metric] / 2;
	if (ended)
		reading->overhead.spread += hit_cost_doubt(reader->uprobes, metric) *
					    fmax((double)reading->tally.nested, 0) / (double)ended;
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
		ended += reading->lost[loss];
	return ended;
}

/* The counts are read after the costs, so that no more calls have ended than have begun. */
static void finish_series(const struct reader *reader, size_t target)
{
	const struct uprobes *uprobes = reader->uprobes;
	const struct func_counts *counts = &uprobes->counts[target];
	struct series *series = reader->series[target];
	__u64 settled = 0;

	series->run_cnt = counts->runs;
	series->has_self |= uprobes->target_count > 1;
	store_reconcile(&uprobes->store, series, 0, !uprobes->stopped);
	if (counts->overlaps >= CONTENDED_LEAST &&
	    (double)counts->overlaps > CONTENDED_SHARE * (double)counts->runs)
		notes_add(
			&series->notes, NOTE_CONTENDED,
			"several threads were in its probes at once, and their waits for each other in the kernel count as its cost");
	series->max_at_once = uprobes->skel->bss->stacks;
	if (!uprobes->measuring || uprobes->funcs[target].pairing < PAIR_SITES)
		return;
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (uprobes_reads(uprobes, i))
			settled = finish_reading(reader, target, i) + counts->table_full +
				  counts->warm_ups;
	}
	for (size_t i = 0; i < METRIC_SLOTS; i++) {
		if (!uprobes_reads(uprobes, i))
			continue;
		series_check_self(series, &series->readings.items[reader->reading_of[i]],
				  (double)counts->unsure_self);
		break;
	}
	series->lost[LOSS_TABLE_FULL] = counts->table_full;
	series->lost[LOSS_NO_EXIT] = counts->no_exit;
	/* Until the run is over, a call that is open may yet end. */
	if (uprobes->stopped && counts->runs > settled)
		series->lost[LOSS_NO_EXIT] = MAX(counts->runs - settled, counts->no_exit);
}

/* Evidence of an overlap can come last, so it also withdraws the runs that were measured before. */
static void check_overlap(const struct func_plan *plan, const struct span_evidence *seen,
			  struct series *series)
{
	static const char why[] =
		"its runs seem to overlap on a thread, as in an event loop, so an end may belong to an earlier begin; choose two points that one request passes without yielding";
	bool withdraws = spans_overlap(seen) || (spans_drained(seen) && !plan->in_one_function);

	if (withdraws || seen->unpaired)
		notes_add(&series->notes, NOTE_OVERLAPPING_SPANS, "%s", why);
	vec_for(reading, &series->readings) {
		if (withdraws && !reading->error && reading->metric->source != METRIC_RUNS)
			reading->error = xstrdup("its ends cannot be paired with its begins");
	}
}

void uprobes_note_other_links(const struct uprobes *uprobes, struct notes *notes)
{
	const struct other_links *others = &uprobes->other_links;
	double max_ns = (double)others->most * others->each_ns;

	if (max_ns >= NS_PER_US)
		notes_add(
			notes, NOTE_MANY_LINKS,
			"up to %zu processes had probes of their own, which added about %.0f us to each hit%s; 'pid all' avoids that",
			others->most + 1, max_ns / NS_PER_US,
			uprobes->config->raw ? "" : " and is taken off as an estimate");
}

int uprobes_add_series(const struct uprobes *uprobes, const struct indices *funcs,
		       struct snapshot *snapshot)
{
	size_t count = uprobes->target_count;
	AUTO_FREE struct series **series = xcalloc(count, sizeof(struct series *));
	struct reader reader = { .uprobes = uprobes, .series = series };
	size_t next = snapshot->series.count;
	int readings = 0;
	int err;

	for (size_t i = 0; i < METRIC_SLOTS; i++)
		reader.reading_of[i] = metric_plan_has_row(&uprobes->plan, i) ? readings++ : -1;
	vec_for(func, funcs)
		add_series(&reader, &uprobes->funcs[*func], snapshot);
	vec_for(func, funcs)
		series[*func] = &snapshot->series.items[next++];
	err = store_read(&uprobes->store,
			 &(struct store_reading){ series, count, reader.reading_of, funcs });
	for (size_t i = 0; !err && i < funcs->count; i++)
		finish_series(&reader, funcs->items[i]);
	return err;
}

void uprobes_judge_series(const struct uprobes *uprobes, size_t func, struct snapshot *snapshot,
			  size_t index)
{
	struct series *series = &snapshot->series.items[index];

	check_overlap(uprobes->funcs[func].plan, &uprobes->counts[func].spans, series);
	code_check_judge(uprobes->code_check, func, &snapshot->notes, series);
}

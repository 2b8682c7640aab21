// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The rows of a benchmark of one file. */
#include <math.h>

#include "base/clock.h"
#include "bench/results.h"
#include "result/breakdown.h"

static void add_slices(struct row *row, const struct exact_reading *reading, bool has_packets)
{
	struct row_slices *slices = &row->by[BY_RET];

	slices->known = reading->shares.count != 0;
	slices->has_packets = has_packets;
	vec_for(share, &reading->shares)
		*vec_push(slices) = (struct row_slice){
			.has_key = true,
			.has_runs = true,
			.has_value = true,
			.key = share->ret,
			.name = xstrdup(target_verdict(row->target, share->ret)),
			.run_cnt = share->cost.runs,
			.packets = share->cost.runs,
			.value = share->cost.total,
			.per_run = share->cost.per_run,
		};
	if (!slices->known)
		notes_add(&row->notes, NOTE_MANY_RETURNS, MANY_RETURNS_NOTE, BENCH_MAX_RETURNS);
}

static void add_counts(struct row *row, const struct bench *bench,
		       const struct exact_reading *reading)
{
	const struct exact_cost *cost = &reading->cost;

	row->has_ci95 = cost->half_width > 0;
	row->ci95[0] = fmax(cost->per_run.mean - cost->half_width, 0);
	row->ci95[1] = cost->per_run.mean + cost->half_width;
	notes_merge(&row->notes, &bench->sides->count_notes);
	add_slices(row, reading, bench->has_packets);
}

static struct row exact_row(const struct bench *bench, size_t index)
{
	const struct bench_side *side = bench->sides;
	const struct metric *metric = &bench->metrics.items[index];
	const struct exact_reading *reading = &side->exact[metric->config[0]];
	bool known = reading->cost.runs != 0;
	bool counted = metric_is_counted(metric);
	struct row row = {
		.target = side->target,
		.metric = metric,
		.error = xstrdup(bench->missing[index]
					 ?: counted ? side->count_error
						    : NULL),
		.method = counted ? "count" : "load",
		.has_runs = !counted || bench->inputs,
		.has_value = known,
		.has_raw = known,
		.run_cnt = counted ? bench->inputs : 1,
		.measured_cnt = reading->cost.runs,
		.value = reading->cost.total,
		.value_raw = reading->cost.total,
		.per_run = reading->cost.per_run,
	};

	notes_merge(&row.notes, &side->target->notes);
	if (!counted)
		return row;
	row.by[BY_RET].dimension = &dimensions[BY_RET];
	if (side->count_error)
		notes_add(&row.notes, NOTE_NOT_COUNTED, "%s", side->count_error);
	if (!row.error)
		add_counts(&row, bench, reading);
	return row;
}

static void add_code(struct row *row, enum code_kind kind, const struct code_costs *costs)
{
	struct row_slices *slices = &row->by[dimension_of_code(kind)];
	double runs = (double)row->run_cnt;

	slices->known = true;
	vec_for(entry, costs) {
		bool has_runs = kind == CODE_CALLEES && entry->count > 0;
		struct row_slice slice = {
			.has_runs = has_runs,
			/* It may be too short for a sample, or be inlined. */
			.has_value = entry->cost > 0 || !costs->sample_cost,
			.name = xstrdup(entry->name),
			.type = entry->type,
			.has_calls = kind == CODE_MAPS && !isnan(entry->count),
			.calls = entry->count,
			.run_cnt = has_runs ? llround(entry->count * runs) : 0,
			.value = llround(entry->cost * runs),
		};
		double mean = has_runs ? entry->cost / entry->count : entry->cost;

		slice.per_run.has_mean = slice.has_value && (has_runs || kind == CODE_MAPS);
		/* Whole numbers give the exact quotient. */
		slice.per_run.mean = has_runs && !costs->sample_cost
					     ? (double)slice.value / (double)slice.run_cnt
					     : mean;
		*vec_push(slices) = slice;
	}
	row_sort_slices(slices);
}

static void add_breakdowns(struct row *row, const struct bench_side *side, const struct view *view)
{
	const struct breakdown *where = bench_breakdown(side, row->metric);
	AUTO(call_clear) struct call_node stacks = {};
	bool known = where && where->runs && !row->error;

	if (!where)
		return;
	if (where == &side->time)
		notes_merge(&row->notes, &side->time_notes);
	/* `diff` needs them to tell a part's change from the error of sampling. */
	if (known && where->sample_cost) {
		row->has_samples = true;
		row->samples = where->stacks.total.samples;
	}
	if (known)
		call_merge(&stacks, &where->stacks, (double)row->run_cnt / where->runs);
	for (enum place_kind kind = 0; kind < PLACE_KINDS; kind++) {
		row->places[kind].asked = view->places[kind];
		row->places[kind].runs = known && view->places[kind] ? row->run_cnt : 0;
		if (row->places[kind].runs)
			places_sum_up(&stacks, kind, &row->places[kind]);
	}
	for (enum code_kind kind = 0; kind < CODE_KINDS; kind++) {
		enum dimension by = dimension_of_code(kind);

		row->by[by].dimension = view->by[by] ? &dimensions[by] : NULL;
		if (known && view->by[by])
			add_code(row, kind, &where->code[kind]);
	}
}

static void add_rows(struct report *report, const struct bench *bench, bool alone)
{
	AUTO(snapshot_clear) struct snapshot snapshot = {};
	AUTO(report_freep) struct report *own = NULL;

	bench_to_snapshot(bench, &snapshot);
	own = report_between(NULL, &snapshot, &(struct view){ .by[BY_RET] = true },
			     &bench->machine);
	for (enum exact_metric exact = 0; exact < EXACT_COUNT; exact++) {
		for (size_t i = 0; i < bench->metrics.count; i++) {
			const struct metric *metric = &bench->metrics.items[i];

			if (metric->source == METRIC_EXACT && metric->config[0] == exact &&
			    bench_shows(bench, i))
				*vec_push(&own->rows) = exact_row(bench, i);
		}
	}
	vec_for(row, &own->rows) {
		add_breakdowns(row, bench->sides, &report->view);
		row->has_runs &= bench->inputs || metric_is_from_load(row->metric);
		notes_merge(alone ? &report->notes : &row->notes, &own->notes);
		*vec_push(&report->rows) = *row;
	}
	own->rows.count = 0;
}

struct report *suite_report(const struct suite *suite, const struct view *view)
{
	struct report *report = xcalloc(1, sizeof(*report));
	bool alone = suite->entries.count == 1;

	report->timestamp_ns = clock_read_ns(CLOCK_REALTIME);
	report->duration_ns = suite->elapsed_ns;
	report->machine = suite->entries.items->bench->machine;
	report->view = *view;
	/* The rows always have the verdicts. For many programs, text shows them only on request. */
	report->view.by[BY_RET] |= alone;
	vec_for(entry, &suite->entries)
		add_rows(report, entry->bench, alone);
	return report;
}

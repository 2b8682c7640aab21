// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The rows of a benchmark of one file. */
#include <math.h>

#include "base/clock.h"
#include "bench/results.h"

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
	for (enum place_kind kind = 0; kind < PLACE_KINDS; kind++) {
		if (!row->places[kind].asked)
			continue;
		row->places[kind].runs = cost->runs;
		places_sum_up(&reading->stacks, kind, &row->places[kind]);
	}
}

static struct row exact_row(const struct bench *bench, size_t index, const struct view *view)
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
	for (enum place_kind kind = 0; kind < PLACE_KINDS; kind++)
		row.places[kind].asked = view->places[kind];
	if (side->count_error)
		notes_add(&row.notes, NOTE_NOT_COUNTED, "%s", side->count_error);
	if (!row.error)
		add_counts(&row, bench, reading);
	return row;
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
				*vec_push(&own->rows) = exact_row(bench, i, &report->view);
		}
	}
	vec_for(row, &own->rows) {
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

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The rows of a benchmark of two files. */
#include <math.h>
#include <sys/param.h>

#include "base/text.h"
#include "bench/results.h"
#include "diff/line_pairs.h"

static const char *const side_names[BENCH_SIDES] = { "old: ", "new: " };

/* A program's old and new side, of which one may be NULL. */
struct pair {
	const struct bench *bench;
	const struct bench_side *sides[BENCH_SIDES];
	const struct line_pairs *lines;
};

static struct pair pair_of(const struct bench *bench, const struct line_pairs *lines)
{
	if (bench->side_count > 1)
		return (struct pair){ bench, { &bench->sides[0], &bench->sides[1] }, lines };
	if (bench->is_removed)
		return (struct pair){ bench, { bench->sides, NULL }, lines };
	return (struct pair){ bench, { NULL, bench->sides }, lines };
}

/* The further objects of the two sides pair up in their order. */
static struct line_pairs pair_lines(const struct suite *suite)
{
	struct line_pairs pairs = {};

	for (size_t i = 0; i < MIN(suite->sources[0].count, suite->sources[1].count); i++) {
		const struct object_source *old = &suite->sources[0].items[i];
		const struct object_source *new = &suite->sources[1].items[i];

		line_pairs_add(&pairs, old->lines.items, old->lines.count, new->lines.items,
			       new->lines.count);
	}
	return pairs;
}

/* Adds the old stacks as old values, with their lines where the new source has them. */
static void add_old_stacks(struct call_node *into, const struct call_node *old,
			   const struct line_pairs *lines)
{
	vec_for(child, &old->children) {
		struct call_site site = child->site;

		site.line = site.line ? line_pairs_follow(lines, site.line) : NULL;
		add_old_stacks(
			call_enter(into, site, (struct sample_sum){ .old = child->total.value }),
			child, lines);
	}
}

static void add_stacks(const struct pair *pair, const struct metric *metric, struct call_node *root)
{
	if (pair->sides[0]) {
		const struct call_node *old = &bench_breakdown(pair->sides[0], metric)->stacks;

		root->total.old += old->total.value;
		add_old_stacks(root, old, pair->lines);
	}
	if (pair->sides[1])
		call_merge(root, &bench_breakdown(pair->sides[1], metric)->stacks, 1);
}

void suite_add_stacks(const struct suite *suite, const struct metric *metric,
		      struct call_node *root)
{
	AUTO(line_pairs_clear) struct line_pairs lines = pair_lines(suite);

	vec_for(entry, &suite->entries) {
		struct pair pair = pair_of(entry->bench, &lines);

		add_stacks(&pair, metric, root);
	}
}

static void compare_breakdowns(const struct pair *pair, const struct metric *metric,
			       const struct view *view, struct comparison *row)
{
	const struct breakdown *old = bench_breakdown(pair->sides[0], metric);
	const struct breakdown *new = bench_breakdown(pair->sides[1], metric);
	AUTO(call_clear) struct call_node root = {};

	if (!old || !old->runs || !new->runs)
		return;
	for (enum code_kind kind = 0; kind < CODE_KINDS; kind++) {
		if (view->by[dimension_of_code(kind)])
			code_costs_compare(row, kind,
					   (const struct code_costs *[]){ &old->code[kind],
									  &new->code[kind] });
	}
	add_stacks(pair, metric, &root);
	for (enum place_kind kind = 0; kind < PLACE_KINDS; kind++) {
		struct place_costs places = {};

		row->places[kind].shown = view->places[kind];
		if (view->places[kind])
			places_sum_up(&root, kind, &places);
		vec_for(place, &places) {
			struct comparison *part;

			if (place->sum.value == place->sum.old)
				continue;
			part = comparison_add_part(row, &row->places[kind]);
			part->line = place->line;
			part->old = (double)place->sum.old / old->runs;
			part->new = (double)place->sum.value / new->runs;
			/* No smaller change than the whole's noise is clear. */
			comparison_judge(part,
					 row->half_width +
						 sampling_half_width(part->old, old->sample_cost,
								     part->new, new->sample_cost));
			if (part->verdict != VERDICT_UNCLEAR && !(part->old && part->new))
				part->verdict = part->old ? VERDICT_REMOVED : VERDICT_ADDED;
			/* Samples differ on every line. */
			row->places[kind].count -=
				old->sample_cost && part->verdict == VERDICT_UNCLEAR;
		}
		vec_free(&places);
	}
}

static void compare_exact(const struct pair *pair, enum exact_metric metric, struct comparison *row)
{
	const struct exact_reading *old = &pair->sides[0]->exact[metric];
	const struct exact_reading *new = &pair->sides[1]->exact[metric];

	comparison_judge(row, hypot(old->cost.half_width, new->cost.half_width));
	if (!old->shares.count || !new->shares.count)
		return;
	vec_for(share, &old->shares) {
		struct comparison *part = comparison_of_ret(row, share->ret);

		part->old = share->cost.per_run.mean;
		part->half_width = share->cost.half_width;
	}
	vec_for(share, &new->shares) {
		struct comparison *part = comparison_of_ret(row, share->ret);

		part->new = share->cost.per_run.mean;
		part->half_width = hypot(part->half_width, share->cost.half_width);
	}
}

static void compare_timed(const struct pair *pair, size_t metric, struct comparison *row)
{
	const struct bench *bench = pair->bench;

	comparison_judge(row, bench_half_width(bench, metric));
	if (bench->sides[0].many_returns || bench->sides[1].many_returns)
		return;
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		vec_for(share, &bench->sides[i].shares) {
			const struct bench_sum *sum = &share->sums[metric];
			struct comparison *part =
				sum->runs ? comparison_of_ret(row, share->ret) : NULL;

			if (!part)
				continue;
			*(i ? &part->new : &part->old) = fmax(sum->cost / sum->runs, 0);
			part->half_width = bench_share_half_width(bench, share, metric);
		}
	}
}

static bool has_note(const struct notes *notes, const struct note *like)
{
	vec_for(note, notes) {
		if (note->id == like->id && !strcmp(note->text, like->text))
			return true;
	}
	return false;
}

/* One note of each kind. It names a side only for what does not hold for the other. */
static void join_notes(const struct notes sides[static BENCH_SIDES], struct notes *notes)
{
	for (enum note_id id = 0; id < NOTE_COUNT; id++) {
		AUTO_FREE char *text = NULL;

		for (size_t i = 0; i < BENCH_SIDES; i++) {
			vec_for(note, &sides[i]) {
				bool shared = has_note(&sides[!i], note);
				AUTO_FREE char *part = NULL;

				if (note->id != id || (shared && i))
					continue;
				part = xasprintf("%s%s", shared ? "" : side_names[i], note->text);
				text_append(&text, "; ", part);
			}
		}
		if (text)
			notes_add(notes, id, "%s", text);
	}
}

/* NAN if it is missing. */
static double cost_with_notes(const struct bench *bench, const struct bench_side *side,
			      size_t index, struct notes *notes)
{
	const struct metric *metric = &bench->metrics.items[index];
	const char *missing = bench->missing[index];

	notes_merge(notes, &side->target->notes);
	if (metric->source != METRIC_EXACT) {
		notes_merge(notes, &side->notes);
		if (metric->source == METRIC_TIME)
			notes_merge(notes, &side->time_notes);
		missing = bench_is_measured(bench, index) ? NULL : missing ?: "nothing ran";
	} else if (metric_is_counted(metric)) {
		notes_merge(notes, &side->count_notes);
		missing = missing ?: side->count_error;
		if (side->count_error)
			notes_add(notes, NOTE_NOT_COUNTED, "%s", missing);
	}
	if (metric->dead)
		notes_add(notes, NOTE_DEAD_COUNTER, "%s", bench->missing[index]);
	if (missing) {
		notes_add(notes, NOTE_NOT_MEASURED, "%s", missing);
		return NAN;
	}
	if (metric->source == METRIC_EXACT)
		return side->exact[metric->config[0]].cost.per_run.mean;
	bench_note_outliers(bench, side, index, notes);
	return fmax(side->costs[index].mean, 0);
}

static void add_comparison(const struct pair *pair, size_t index, const struct view *view,
			   struct comparisons *comparisons)
{
	const struct bench *bench = pair->bench;
	const struct metric *metric = &bench->metrics.items[index];
	struct comparison *row =
		comparisons_add(comparisons, bench->sides[bench->side_count - 1].target,
				metric->name, !strcmp(metric->unit, "ns"));
	struct notes notes[BENCH_SIDES] = {};

	notes_merge(&row->notes, &bench->notes);
	for (size_t i = 0; i < BENCH_SIDES; i++) {
		if (pair->sides[i])
			*(i ? &row->new : &row->old) =
				cost_with_notes(bench, pair->sides[i], index, &notes[i]);
		else
			row->verdict = i ? VERDICT_REMOVED : VERDICT_ADDED;
	}
	join_notes(notes, &row->notes);
	for (size_t i = 0; i < BENCH_SIDES; i++)
		notes_clear(&notes[i]);
	if (!pair->sides[0] || !pair->sides[1] || !comparison_is_whole(row))
		return;
	if (metric->source == METRIC_EXACT)
		compare_exact(pair, metric->config[0], row);
	else
		compare_timed(pair, index, row);
	comparison_judge_returns(row);
	compare_breakdowns(pair, metric, view, row);
}

static void add_program(const struct pair *pair, const struct view *view,
			struct comparisons *comparisons)
{
	const struct metric *metrics = pair->bench->metrics.items;
	size_t order[METRIC_SLOTS];
	size_t count = 0;

	for (size_t metric = 0; metric < pair->bench->metrics.count; metric++) {
		size_t at = count;

		if (metrics[metric].source == METRIC_RUNS || !bench_shows(pair->bench, metric))
			continue;
		for (count++; at && metrics[order[at - 1]].order > metrics[metric].order; at--)
			order[at] = order[at - 1];
		order[at] = metric;
	}
	for (size_t i = 0; i < count; i++)
		add_comparison(pair, order[i], view, comparisons);
}

void suite_compare(const struct suite *suite, const struct view *view,
		   struct comparisons *comparisons)
{
	AUTO(line_pairs_clear) struct line_pairs lines = pair_lines(suite);

	vec_for(entry, &suite->entries) {
		struct pair pair = pair_of(entry->bench, &lines);

		add_program(&pair, view, comparisons);
	}
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "result/report.h"

#include <math.h>

#include "base/text.h"
#include "result/owners.h"
#include "result/row.h"

/* What is used may pass the limit by this factor without a note, since it is an estimate. */
#define OVER_BUDGET 1.25

/* The rows of one target, while they are sorted. */
struct group {
	size_t first;
	size_t count;
	const char *name; /* NULL unless sorting by name */
	double key;
};

/* Targets mostly keep their places, so the search starts where the last one ended. */
static const struct series *find_series(const struct snapshot *snapshot, const struct series *like,
					size_t *cursor)
{
	for (size_t i = 0; snapshot && i < snapshot->series.count; i++) {
		const struct series *series =
			&snapshot->series.items[(*cursor)++ % snapshot->series.count];

		if (series->target == like->target && !strcmp(series->method, like->method))
			return series;
	}
	return NULL;
}

/* Whether the target is known to have cost nothing. One that could not be counted always shows. */
static bool is_idle(const struct series *before, const struct series *now)
{
	if (now->error || now->target->error || now->estimate.unknown ||
	    now->sampled.total.value != (before ? before->sampled.total.value : 0) ||
	    notes_have_trait(&now->target->notes, TRAIT_UNSEEN_RUNS) ||
	    notes_have_trait(&now->notes, TRAIT_UNSEEN_RUNS))
		return false;
	/* All its runs may have come before the probes did. */
	if (!before && now->target->late &&
	    (notes_have(&now->notes, NOTE_LATE_ATTACH) ||
	     notes_have(&now->target->notes, NOTE_LATE_ATTACH)))
		return false;
	for (size_t i = 0; i < now->readings.count; i++) {
		bool known = before && i < before->readings.count;

		/* A run that began in one interval may end in the next. */
		if (now->readings.items[i].tally.count !=
		    (known ? before->readings.items[i].tally.count : 0))
			return false;
		/* A program slows the system calls that it never runs for. */
		if (now->readings.items[i].syscall_cost.shared_ns >
		    (known ? before->readings.items[i].syscall_cost.shared_ns : 0))
			return false;
	}
	return now->run_cnt == (before ? before->run_cnt : 0);
}

/*
 * A target that was named exactly is shown even if it never ran. Where the name has several
 * implementations (an ifunc), only the first is, and only if none of them ran.
 */
static bool shows_although_idle(const struct snapshot *before, const struct snapshot *now,
				const struct series *series)
{
	size_t cursor = 0;

	if (!series->target->named || !series->target->alternative)
		return series->target->named;
	vec_for(other, &now->series) {
		if (other->target->alternative &&
		    !strcmp(other->target->name, series->target->name) &&
		    (other < series || !is_idle(find_series(before, other, &cursor), other)))
			return false;
	}
	return true;
}

/* Without `sort`, targets are ordered by the metric that most of them have a figure for. */
static const char *default_sort_metric(const struct report *report)
{
	const struct metric *best = NULL;
	size_t most = 0;
	VEC(const struct metric *) seen = {};

	vec_for(row, &report->rows) {
		bool known = false;
		size_t count = 0;

		vec_for(metric, &seen)
			known |= !strcmp((*metric)->name, row->metric->name);
		if (known)
			continue;
		*vec_push(&seen) = row->metric;
		vec_for(other, &report->rows)
			count += other->per_run.has_mean &&
				 !strcmp(other->metric->name, row->metric->name);
		if (count > most) {
			most = count;
			best = row->metric;
		}
	}
	vec_free(&seen);
	return best ? best->name : "";
}

static const char *sampled_metric(const struct report *report)
{
	vec_for(row, &report->rows) {
		if (row->has_self_total)
			return row->metric->name;
	}
	return "";
}

static double sort_key(const struct row *row, enum sort_field field)
{
	double total = (row->per_run.has_mean || row->sampled.is_all) && row->has_value
			       ? (double)row->value
			       : NAN;

	switch (field) {
	case SORT_MEAN:
		return row->per_run.has_mean ? row->per_run.mean : NAN;
	case SORT_SELF:
		if (row->has_self)
			return row->self_mean;
		return row->per_run.has_mean ? row->per_run.mean : NAN;
	case SORT_SELF_TOTAL:
		return row->has_self_total ? (double)row->self_total : total;
	case SORT_P99:
		return row->per_run.has_range ? (double)row->per_run.p99 : NAN;
	case SORT_P999:
		return row->per_run.has_range ? (double)row->per_run.p999 : NAN;
	case SORT_MAX:
		return row->per_run.has_range ? (double)row->per_run.max : NAN;
	default:
		return row->target->kind->is_sum && row->hook.has_total
			       ? (double)row->hook.alone.total
			       : total;
	}
}

static struct group group_of(const struct report *report, size_t first, const char *metric)
{
	const struct row *rows = &report->rows.items[first];
	struct group group = { .first = first, .count = report_rows_of_target(report, rows) };
	double key = NAN;

	if (report->view.sort == SORT_NAME)
		group.name = rows->target->name;
	else if (report->view.sort == SORT_RUNS && rows->has_runs)
		key = (double)rows->run_cnt;
	for (size_t i = 0; i < group.count && isnan(key); i++) {
		if (!strcmp(rows[i].metric->name, metric))
			key = sort_key(&rows[i], report->view.sort);
	}
	/* What has no figure goes last, and of that, what ran goes first. */
	group.key = isnan(key) ? -1 / (1 + (double)rows->run_cnt) : key;
	return group;
}

static int compare_groups(const void *left, const void *right)
{
	const struct group *a = left;
	const struct group *b = right;

	return (a->name ? strcmp(a->name, b->name) : COMPARE(b->key, a->key))
		       ?: COMPARE(a->first, b->first);
}

/* Moves each row to its place, and spoils `places`. A copy of them all would take megabytes. */
static void move_rows(struct row *rows, size_t *places, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		while (places[i] != i) {
			size_t place = places[i];
			struct row displaced = rows[place];

			rows[place] = rows[i];
			rows[i] = displaced;
			places[i] = places[place];
			places[place] = place;
		}
	}
}

static void sort_and_cut(struct report *report)
{
	const char *metric = report->view.sort == SORT_DEFAULT ? default_sort_metric(report)
							       : report->view.sort_metric;
	AUTO_FREE size_t *places = xcalloc(report->rows.count, sizeof(*places));
	VEC(struct group) groups = {};
	size_t placed = 0;
	size_t kept = 0;

	/* Most totals are then missing or rough, and the samples give the ranking that is sound. */
	if (report->view.sort == SORT_DEFAULT && notes_have(&report->notes, NOTE_SAMPLED_SELF)) {
		report->view.sort = SORT_SELF_TOTAL;
		metric = sampled_metric(report);
	}
	/* Without runs there are only totals, and only of one metric. */
	if (report->rows.count && report->rows.items->sampled.is_all) {
		if (report->view.sort == SORT_DEFAULT || report->view.sort == SORT_SELF)
			report->view.sort = SORT_SELF_TOTAL;
		metric = sampled_metric(report);
	}
	for (size_t i = 0; i < report->rows.count; i += groups.items[groups.count - 1].count)
		*vec_push(&groups) = group_of(report, i, metric);
	vec_sort(&groups, compare_groups);
	vec_for(group, &groups) {
		for (size_t i = 0; i < group->count; i++)
			places[group->first + i] = placed++;
		if (report->view.limit && group - groups.items >= report->view.limit)
			report->cut++;
		else
			kept = placed;
	}
	move_rows(report->rows.items, places, placed);
	while (report->rows.count > kept)
		row_clear(&report->rows.items[--report->rows.count]);
	vec_free(&groups);
}

/* NAN where it is unknown, or the row is of another metric. */
static double own_cost(const struct row *row, const struct metric *metric)
{
	if (strcmp(row->metric->name, metric->name) != 0)
		return NAN;
	if (row->has_self_total)
		return (double)row->self_total;
	return row->has_value && !row->may_overlap ? (double)row->value : NAN;
}

/* Unless its calls overlap on a thread, no function's total is more than the self times of all. */
static void note_overlap(struct row *row, double all_self, __u64 duration_ns)
{
	if (row->has_self && row->has_value && row->metric->source == METRIC_TIME &&
	    (double)row->value > 2 * all_self && row->value > duration_ns + row->per_run.max)
		notes_add(
			&row->notes, NOTE_OVERLAPPING_CALLS,
			"its total adds up calls that overlap, as in a recursion or in coroutines; self time and 'method sample' count each moment once");
}

static void add_shares(struct report *report)
{
	vec_for(first, &report->rows) {
		size_t known = 0;
		double all = 0;

		if (first->has_share || isnan(own_cost(first, first->metric)))
			continue;
		vec_for(row, &report->rows) {
			known += !isnan(own_cost(row, first->metric));
			all += fmax(own_cost(row, first->metric), 0);
		}
		vec_for(row, &report->rows) {
			if (isnan(own_cost(row, first->metric)))
				continue;
			note_overlap(row, all, report->duration_ns);
			if (known < 2)
				continue;
			row->has_share = true;
			row->share = own_cost(row, first->metric) / fmax(all, 1);
		}
	}
}

/* A dispatcher can have hundreds of tail callees. The first target stays, to give the runs. */
static void fold_unsampled(struct report *report)
{
	for (size_t first = 0, count; first < report->rows.count; first += count) {
		struct row *rows = &report->rows.items[first];
		bool folds = first && !report->view.zeros && !rows->target->named;
		bool lacks_samples = false;

		count = report_rows_of_target(report, rows);
		for (size_t i = 0; i < count; i++) {
			folds &= !rows[i].has_value;
			lacks_samples |= row_lacks_samples(&rows[i]);
		}
		for (size_t i = 0; i < count; i++)
			rows[i].is_folded = folds && lacks_samples;
		report->folded += rows->is_folded;
	}
}

static struct report *report_of_targets(const struct snapshot *before, const struct snapshot *now,
					const struct view *view, const struct machine *machine)
{
	struct report *report = xcalloc(1, sizeof(*report));
	size_t cursor = 0;

	report->timestamp_ns = now->taken_ns;
	report->duration_ns = now->elapsed_ns - (before ? before->elapsed_ns : 0);
	report->machine = *machine;
	report->view = *view;
	report->budget = now->budget;
	report->within = now->within;
	report->within_calls = now->within_calls - (before ? before->within_calls : 0);
	notes_merge(&report->notes, &now->notes);
	call_tree_add(&report->tree, before ? &before->tree : NULL, &now->tree);
	call_sort(&report->tree.root);
	if (now->budget.used > OVER_BUDGET * now->budget.limit &&
	    !notes_have(&report->notes, NOTE_OVER_BUDGET))
		notes_add(
			&report->notes, NOTE_OVER_BUDGET,
			"profiling has cost more than the budget; its fixed costs weigh most in a short run, with many targets or new processes, and on an idle target");
	vec_for(series, &now->series) {
		const struct series *earlier = find_series(before, series, &cursor);

		if (!view->zeros && is_idle(earlier, series) &&
		    !shows_although_idle(before, now, series))
			++*(series->is_only_sampled ? &report->folded : &report->idle);
		else
			rows_add(report, earlier, series, now->elapsed_ns);
	}
	add_shares(report);
	sort_and_cut(report);
	fold_unsampled(report);
	return report;
}

struct report *report_by_owner(const struct report *programs, const struct view *view)
{
	struct report *report = xmemdup(programs, sizeof(*programs));

	memset(&report->rows, 0, sizeof(report->rows));
	report->tree = (struct call_tree){};
	call_tree_add(&report->tree, NULL, &programs->tree);
	call_sort(&report->tree.root);
	report->notes = notes_joined(&programs->notes, &(struct notes){});
	report->view = *view;
	report->view.group_owner = true;
	owners_add_rows(programs, report);
	sort_and_cut(report);
	return report;
}

struct report *report_between(const struct snapshot *before, const struct snapshot *now,
			      const struct view *view, const struct machine *machine)
{
	AUTO(report_freep) struct report *programs = NULL;
	struct view whole = *view;
	struct report *report;
	size_t cursor = 0;

	if (!view->group_owner)
		return report_of_targets(before, now, view, machine);
	whole.zeros = true;
	whole.limit = 0;
	programs = report_of_targets(before, now, &whole, machine);
	report = report_by_owner(programs, view);
	/* Under `serve`, user functions stand beside the owners. */
	vec_for(series, &now->series) {
		if (series->target->kind->code != CODE_BPF)
			rows_add(report, find_series(before, series, &cursor), series,
				 now->elapsed_ns);
	}
	return report;
}

void report_note_missing_views(struct report *report, const struct view *asked)
{
	vec_for(row, &report->rows) {
		AUTO_FREE char *views = NULL;

		if (asked->hist && row->metric->source != METRIC_RUNS && !row->per_run.has_range)
			views = xstrdup("hist");
		for_each_dimension(by) {
			if (!asked->by[by] || row->by[by].known)
				continue;
			if (dimension_rule(by).of_code && row->run_cnt && !row->has_samples &&
			    row->metric->source != METRIC_RUNS && !row->error)
				notes_add(&row->notes, NOTE_NO_BREAKDOWN,
					  "only method sample gives by_callee and by_map");
			else if (!dimension_rule(by).of_code)
				text_append(&views, " or ", dimensions[by].keyword);
		}
		/* A method that has a better reason has given it. */
		if (views && (row->run_cnt || row->sampled.is_all) && !row->error &&
		    !notes_have(&row->notes, NOTE_NO_BREAKDOWN))
			notes_add(&row->notes, NOTE_NO_BREAKDOWN,
				  "the %s method did not see single runs, so there is no %s",
				  row->method, views);
	}
}

void report_free(struct report *report)
{
	vec_for(row, &report->rows)
		row_clear(row);
	vec_free(&report->rows);
	notes_clear(&report->notes);
	targets_clear(&report->owners);
	call_tree_clear(&report->tree);
	free(report);
}

struct per_call per_call_of(const struct report *report, const struct row *row)
{
	double calls = report->within_calls ? (double)report->within_calls : NAN;

	return (struct per_call){
		.function = report->within ? report->within->name : NULL,
		.calls = report->within_calls,
		.runs = row->has_runs ? (double)row->run_cnt / calls : NAN,
		.value = row->has_value ? (double)row->value / calls : NAN,
	};
}

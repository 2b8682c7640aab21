// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/diff.h"

#include <errno.h>
#include <math.h>

#include "cli/grammar.h"
#include "diff/instances.h"
#include "diff/reader.h"

/* Numbers of runs that differ by this factor get a note. */
#define NOTABLE_RUNS_FACTOR 2

/* What makes two targets the same one. Ids and addresses change, so they never count. */
struct matching {
	bool by_name;
	enum {
		ANY_BINARY,
		BY_FILE_NAME,
		BY_PATH
	} binaries;
};

/* The rows of one metric of one target. */
struct group {
	const struct saved_row *rows;
	size_t count;
};

static int compare_text(const char *a, const char *b)
{
	return strcmp(a ?: "", b ?: "");
}

static int compare_binaries(const struct matching *matching, const char *a, const char *b)
{
	if (matching->binaries == BY_PATH)
		return compare_text(a, b);
	if (matching->binaries == BY_FILE_NAME)
		return strcmp(basename(a ?: ""), basename(b ?: ""));
	return 0;
}

static int compare_targets(const struct matching *matching, const struct target *a,
			   const struct target *b)
{
	if (!matching->by_name)
		return 0;
	return strcmp(a->name, b->name)		 ?:
		       COMPARE(a->kind, b->kind) ?:
		       compare_text(a->prog, b->prog) ?:
		       compare_text(a->type, b->type) ?:
		       compare_binaries(matching, a->binary, b->binary) ?:
		       compare_text(a->source, b->source);
}

static size_t metric_rank(const char *name)
{
	size_t length = strcspn(name, ":");
	size_t rank = 0;

	while (metric_defs[rank].name && (strncmp(metric_defs[rank].name, name, length) != 0 ||
					  metric_defs[rank].name[length]))
		rank++;
	return rank;
}

static int compare_metrics(const char *a, const char *b)
{
	int order = strcmp(a, b);

	return order ? COMPARE(metric_rank(a), metric_rank(b)) ?: order : 0;
}

static int compare_keys(const struct matching *matching, const struct saved_row *a,
			const struct saved_row *b)
{
	return compare_targets(matching, a->target, b->target)
		       ?: compare_metrics(a->metric, b->metric);
}

static int compare_rows(const void *left, const void *right, void *matching)
{
	const struct saved_row *a = left;
	const struct saved_row *b = right;

	return compare_keys(matching, a, b) ?:
		       strcmp(a->period, b->period) ?: COMPARE(a->target->index, b->target->index);
}

static int compare_paths(const void *left, const void *right)
{
	const char *a = *(const char *const *)left;
	const char *b = *(const char *const *)right;

	return strcmp(basename(a), basename(b)) ?: strcmp(a, b);
}

/* The least that tells the binaries of one result apart: builds are kept under many paths. */
static int binaries_needed(const struct saved *saved)
{
	VEC(const char *) paths = {};
	int needed = ANY_BINARY;

	vec_for(row, &saved->rows)
		*vec_push(&paths) = row->target->binary ?: "";
	vec_sort(&paths, compare_paths);
	for (size_t i = 1; i < paths.count && needed != BY_PATH; i++) {
		const char *a = paths.items[i - 1];
		const char *b = paths.items[i];

		if (strcmp(a, b) != 0)
			needed = strcmp(basename(a), basename(b)) ? BY_FILE_NAME : BY_PATH;
	}
	vec_free(&paths);
	return needed;
}

static int check_one_target(const struct saved *saved, const struct saved *nameless,
			    const struct matching *matching)
{
	vec_for(row, &saved->rows) {
		if (compare_targets(matching, row->target, saved->rows.items->target))
			return log_err(
				-EINVAL,
				"%s is bpftool's and names no program, but %s has several targets; keep one, as with jq 'map(select(.target.name == \"NAME\"))'",
				nameless->name, saved->name);
	}
	return 0;
}

static int choose_matching(const struct saved *old, const struct saved *new,
			   struct matching *matching)
{
	int for_old = binaries_needed(old);
	int for_new = binaries_needed(new);
	int err = 0;

	matching->by_name = true;
	matching->binaries = for_old > for_new ? for_old : for_new;
	if (old->nameless)
		err = check_one_target(new, old, matching);
	if (new->nameless && !err)
		err = check_one_target(old, new, matching);
	matching->by_name = !old->nameless && !new->nameless;
	return err;
}

static void warn_if_unlike(struct comparisons *out, enum note_id note, const char *what,
			   const char *old, const char *new)
{
	if (old && new &&*old &&*new &&strcmp(old, new) != 0)
		notes_add(&out->warnings, note, "the %s differ: %s, then %s", what, old, new);
}

static void compare_machines(struct comparisons *out, const struct machine *old,
			     const struct machine *new)
{
	warn_if_unlike(out, NOTE_HOST_DIFFERS, "hosts", old->name, new->name);
	warn_if_unlike(out, NOTE_HOST_DIFFERS, "architectures", old->arch, new->arch);
	warn_if_unlike(out, NOTE_HOST_DIFFERS, "CPUs", old->cpu, new->cpu);
	warn_if_unlike(out, NOTE_KERNEL_DIFFERS, "kernels", old->kernel, new->kernel);
}

/* The rows from `*next` on that have the key of `like`; perhaps none. */
static struct group take_group(const struct saved *saved, size_t *next,
			       const struct matching *matching, const struct saved_row *like)
{
	struct group group = {};

	for (; *next < saved->rows.count; ++*next, group.count++) {
		const struct saved_row *row = &saved->rows.items[*next];

		if (compare_keys(matching, row, like))
			break;
		group.rows = group.rows ?: row;
	}
	return group;
}

static int check_corrected_alike(const struct saved *saved, const struct group *group,
				 const struct saved *other, const struct saved_row *like)
{
	for (const struct saved_row *row = group->rows; row < group->rows + group->count; row++) {
		if (row->raw != like->raw)
			return log_err(
				-EINVAL,
				"%s of %s includes the probes' cost in %s and not in %s; measure both with 'raw', or both without",
				row->metric, (saved->nameless ? like : row)->target->name,
				(row->raw ? saved : other)->name, (row->raw ? other : saved)->name);
	}
	return 0;
}

static struct saved_cost cost_with_notes(const struct group *group, enum stat_id stat,
					 const char *side, struct notes *notes)
{
	struct saved_cost cost;

	if (!group->count)
		return (struct saved_cost){ .mean = NAN };
	cost = saved_cost_by(group->rows, group->count, stat, NULL);
	if (isnan(cost.mean))
		notes_add(notes, NOTE_NOT_MEASURED, "%s has no figure: %s", side,
			  group->rows->error
				  ?: isnan(group->rows->mean) ? "no run was measured"
			     : isnan(group->rows->max)	      ? "its method gives no percentiles"
							      : "it was saved without p999");
	if (isnan(cost.mean) && group->rows->dead)
		notes_add(notes, NOTE_DEAD_COUNTER, "in %s, %s", side,
			  group->rows->error ?: "it never counted");
	if (cost.summed)
		notes_add(notes, NOTE_COPIES, "%s has several copies of it, which are summed",
			  side);
	return cost;
}

/* An error in the probe cost is not random, so those of both sides add in full. */
static double joint_half_width(const struct saved_cost *old, const struct saved_cost *new)
{
	return hypot(old->half_width, new->half_width) + old->bias + new->bias;
}

static bool add_returns(struct comparison *row, const struct group *group)
{
	bool any = false;

	for (const struct saved_row *saved = group->rows; saved < group->rows + group->count;
	     saved++) {
		vec_for(part, &saved->by_ret) {
			if (row->by_ret.count < READER_MAX_RETURNS)
				comparison_of_ret(row, part->ret);
			any = true;
		}
	}
	return any;
}

static void compare_returns(struct comparison *row, const struct group *old,
			    const struct group *new, enum stat_id stat)
{
	if (!add_returns(row, old) || !add_returns(row, new))
		vec_free(&row->by_ret);
	vec_for(part, &row->by_ret) {
		struct saved_cost before = saved_cost_by(old->rows, old->count, stat, &part->ret);
		struct saved_cost after = saved_cost_by(new->rows, new->count, stat, &part->ret);

		part->old = before.mean;
		part->new = after.mean;
		part->half_width = joint_half_width(&before, &after);
	}
	comparison_judge_returns(row);
}

static void compare_code(struct comparison *row, const struct group *old, const struct group *new)
{
	for (enum code_kind kind = 0; kind < CODE_KINDS; kind++) {
		struct code_costs before = saved_code_of(old->rows, old->count, kind);
		struct code_costs after = saved_code_of(new->rows, new->count, kind);

		code_costs_compare(row, kind, (const struct code_costs *[]){ &before, &after });
		vec_free(&before);
		vec_free(&after);
	}
}

/* For the row of the metric `runs` these are its figures. Other rows have them beside their own. */
static void compare_runs(struct comparison *row, const struct group *old, const struct group *new)
{
	size_t old_periods;
	size_t new_periods;
	struct saved_cost before = saved_runs_of(old->rows, old->count, &old_periods);
	struct saved_cost after = saved_runs_of(new->rows, new->count, &new_periods);

	if (strcmp(row->metric, "runs") != 0) {
		row->old_runs = before.mean;
		row->new_runs = after.mean;
		if (old->count && old_periods == new_periods && before.mean != after.mean &&
		    strcmp(old->rows->method, "test_run") != 0 &&
		    (after.mean >= NOTABLE_RUNS_FACTOR * before.mean ||
		     before.mean >= NOTABLE_RUNS_FACTOR * after.mean))
			notes_add(
				&row->notes, NOTE_RUNS_DIFFER,
				"it ran %.0f times and then %.0f times, and this compares the cost of one run",
				before.mean, after.mean);
		return;
	}
	row->old = before.mean;
	row->new = after.mean;
	if ((old->count && isnan(row->old)) || (new->count &&isnan(row->new)))
		notes_add(&row->notes, NOTE_NOT_MEASURED, "a result has no count of its runs");
	if (!comparison_is_whole(row))
		return;
	comparison_judge(row, joint_half_width(&before, &after));
	if (old_periods != new_periods)
		notes_add(&row->notes, NOTE_COPIES,
			  "the runs are summed over %zu results or intervals, and then over %zu",
			  old_periods, new_periods);
}

static void add_comparison(struct comparisons *out, const struct group *old,
			   const struct group *new, const struct saved_row *shown,
			   enum stat_id stat)
{
	struct comparison *row = comparisons_add(out, shown->target, shown->metric, shown->in_ns);
	struct saved_cost before;
	struct saved_cost after;

	if (!old->count || !new->count)
		row->verdict = old->count ? VERDICT_REMOVED : VERDICT_ADDED;
	compare_runs(row, old, new);
	if (!strcmp(row->metric, "runs"))
		return;
	before = cost_with_notes(old, stat, "the old result", &row->notes);
	after = cost_with_notes(new, stat, "the new result", &row->notes);
	row->stat = stat == STAT_MEAN ? NULL : stat_names[stat];
	row->old = before.mean;
	row->new = after.mean;
	if (!comparison_is_whole(row))
		return;
	comparison_judge(row, joint_half_width(&before, &after));
	compare_returns(row, old, new, stat);
	if (stat == STAT_MEAN)
		compare_code(row, old, new);
	if (before.near_overhead || after.near_overhead)
		notes_add(
			&row->notes, NOTE_NEAR_OVERHEAD,
			"%s too small to tell from the probes' own, so only a large change can be clear",
			!after.near_overhead	? "the old cost is"
			: !before.near_overhead ? "the new cost is"
						: "both costs are");
	if (before.assumed || after.assumed)
		notes_add(
			&row->notes, NOTE_ASSUMED_NOISE,
			"only a mean was saved, so the interval rests on assumed noise; save with 'interval' to measure it");
}

/* Only for the first pairs that differ: each warning is repeated in every row. */
static void compare_origins(struct comparisons *out, const struct saved_row *old,
			    const struct saved_row *new)
{
	if (!notes_have(&out->warnings, NOTE_METHOD_DIFFERS))
		warn_if_unlike(out, NOTE_METHOD_DIFFERS, "methods", old->method, new->method);
	if (old->target->kind->code == CODE_USER &&
	    !notes_have(&out->warnings, NOTE_BINARY_DIFFERS))
		warn_if_unlike(out, NOTE_BINARY_DIFFERS, "binaries",
			       basename(old->target->binary ?: ""),
			       basename(new->target->binary ?: ""));
}

static const struct saved_row *row_at(const struct saved *saved, size_t index)
{
	return index < saved->rows.count ? &saved->rows.items[index] : NULL;
}

/* Whether the group's target has no other metric in its result. */
static bool stands_alone(const struct saved *saved, const struct group *group,
			 const struct matching *matching)
{
	size_t first = group->count ? group->rows - saved->rows.items : 0;
	const struct saved_row *neighbours[] = { first ? row_at(saved, first - 1) : NULL,
						 row_at(saved, first + group->count) };

	for (size_t i = 0; group->count && i < ARRAY_SIZE(neighbours); i++) {
		if (neighbours[i] &&
		    !compare_targets(matching, neighbours[i]->target, group->rows->target))
			return false;
	}
	return group->count != 0;
}

static void warn_of_gaps(const struct saved *saved, const char *side, struct notes *warnings)
{
	vec_for(row, &saved->rows) {
		if (row->gap)
			notes_add(warnings, row->gap,
				  "the %s result is of a run %s; measure it again", side,
				  row->gap == NOTE_COMMAND_FAILED ? "whose COMMAND failed"
								  : "that may have missed calls");
	}
}

static int merge(const struct saved *old, const struct saved *new, const struct matching *matching,
		 enum stat_id stat, struct comparisons *out)
{
	warn_of_gaps(old, "old", &out->warnings);
	warn_of_gaps(new, "new", &out->warnings);
	for (size_t i = 0, j = 0;;) {
		const struct saved_row *a = row_at(old, i);
		const struct saved_row *b = row_at(new, j);
		const struct saved_row *first = a && b && compare_keys(matching, b, a) <= 0 ? b : a ?: b;
		struct group before;
		struct group after;
		int err = 0;

		if (!first)
			return 0;
		before = take_group(old, &i, matching, first);
		after = take_group(new, &j, matching, first);
		/* A target that has costs is judged by them, and their rows have its counts. */
		if (!strcmp(first->metric, "runs") && !stands_alone(old, &before, matching) &&
		    !stands_alone(new, &after, matching))
			continue;
		if (before.count && after.count) {
			err = !strcmp(first->metric, "runs") ? 0 : check_corrected_alike(old, &before, new, after.rows)
				      ?: check_corrected_alike(new, &after, old, before.rows);
			compare_origins(out, before.rows, after.rows);
			first = new->nameless ? before.rows : after.rows;
		}
		if (err)
			return err;
		add_comparison(out, &before, &after, first, stat);
	}
}

static void sort_rows(struct saved *saved, struct matching *matching)
{
	if (saved->rows.count)
		qsort_r(saved->rows.items, saved->rows.count, sizeof(*saved->rows.items),
			compare_rows, matching);
}

int diff_saved(struct saved *old, struct saved *new, enum stat_id stat, struct comparisons *out)
{
	struct matching matching;
	int err = choose_matching(old, new, &matching);

	if (err)
		return err;
	compare_machines(out, &old->machine, &new->machine);
	instances_pool_unmatched(old, new);
	sort_rows(old, &matching);
	sort_rows(new, &matching);
	return merge(old, new, &matching, stat, out);
}

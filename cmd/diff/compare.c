// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/compare.h"

#include <errno.h>
#include <math.h>

#include "diff/print.h"

/*
 * Without a threshold, one return value gets a note if it has slowed this much more than the whole.
 */
#define NOTABLE_EXCESS 0.1

/* A gate that compared nothing must not pass. */
static int check_compared(const struct args *args, const struct comparisons *comparisons)
{
	bool compared = false;

	vec_for(row, &comparisons->rows) {
		compared |= comparison_is_whole(row);
		vec_for(note, &row->notes) {
			if ((args->has_threshold || args->same_verdicts) &&
			    (note->id == NOTE_DEAD_COUNTER || note->id == NOTE_NOT_COUNTED))
				return log_err(-ENODATA, "%s cannot be checked for %s of %s: %s",
					       args->has_threshold ? "the threshold"
								   : "same_verdicts",
					       row->metric, row->target->name, note->text);
			if (args->strict && note->id == NOTE_NOT_MEASURED)
				return log_err(-ENODATA, "--strict allows no gap: %s of %s: %s",
					       row->metric, row->target->name, note->text);
		}
	}
	if (compared || !args->has_threshold)
		return 0;
	return log_err(
		-ENODATA,
		"no cost was measured on both sides, so the threshold cannot be checked; leave it out to see what each side has");
}

/* "XDP_DROP", or "the return value 7". The caller frees it. */
static char *name_return(const struct comparison *part)
{
	const char *name = target_verdict(part->target, part->ret);

	return name ? xstrdup(name) : xasprintf("the return value %lld", part->ret);
}

static char *describe_rise(const struct comparison *row)
{
	if (isinf(row->change))
		return xstrdup("from 0");
	return xasprintf(row->change < 0.001 ? "%.1g%%" : "%.1f%%", 100 * row->change);
}

/* What has passed the threshold. */
struct excess {
	size_t count;
	const struct comparison *worst;
	bool is_part;
};

static void add_excess(struct excess *excess, const struct comparison *row, bool is_part,
		       double threshold)
{
	if (!comparison_fails(row, threshold))
		return;
	excess->count++;
	if (!excess->worst || row->change > excess->worst->change) {
		excess->worst = row;
		excess->is_part = is_part;
	}
}

static void apply_threshold(const struct args *args, struct comparisons *comparisons)
{
	struct excess excess = {};
	AUTO_FREE char *others = NULL;
	AUTO_FREE char *amount = NULL;
	AUTO_FREE char *part_name = NULL;

	vec_for(row, &comparisons->rows) {
		add_excess(&excess, row, false, args->threshold);
		for (size_t i = 0; args->view.by[BY_RET] && i < row->by_ret.count; i++)
			add_excess(&excess, &row->by_ret.items[i], true, args->threshold);
	}
	if (!excess.worst)
		return;
	amount = describe_rise(excess.worst);
	others = excess.count > 1 ? xasprintf(", as did %zu more", excess.count - 1) : NULL;
	part_name = excess.is_part ? name_return(excess.worst) : NULL;
	*vec_push(&comparisons->failures) = xasprintf(
		"%s of %s%s%s rose %s and passed the threshold of %g%%%s", excess.worst->metric,
		excess.worst->target->name, part_name ? " for " : "", part_name ?: "", amount,
		100 * args->threshold, others ?: "");
}

static void require_same_verdicts(struct comparisons *comparisons)
{
	vec_for(row, &comparisons->rows) {
		vec_for(note, &row->notes) {
			if (note->id == NOTE_VERDICTS_DIFFER &&
			    (row == comparisons->rows.items || row[-1].target != row->target))
				*vec_push(&comparisons->failures) =
					xasprintf("%s fails same_verdicts: %s", row->target->name,
						  note->text);
		}
	}
}

/* The mean over all runs hides what happens to a rare verdict. */
static void note_slower_verdict(const struct args *args, struct comparison *row)
{
	double least =
		args->has_threshold ? args->threshold : fmax(row->change, 0) + NOTABLE_EXCESS;
	struct excess excess = {};
	AUTO_FREE char *amount = NULL;
	AUTO_FREE char *name = NULL;

	vec_for(part, &row->by_ret)
		add_excess(&excess, part, true, least);
	if (!excess.worst || row->by_ret.count < 2 || comparison_fails(row, least))
		return;
	amount = describe_rise(excess.worst);
	name = name_return(excess.worst);
	row->by_ret.shown = true;
	notes_add(&row->notes, NOTE_SLOWER_VERDICT,
		  "for %s it rose %s; 'by_ret' holds each return value to the threshold", name,
		  amount);
}

static void add_notes(const struct args *args, struct comparison *row)
{
	bool by_ret = args->view.by[BY_RET];
	bool unclear = row->verdict == VERDICT_UNCLEAR && row->change > args->threshold;

	for (size_t i = 0; by_ret && i < row->by_ret.count; i++)
		unclear |= row->by_ret.items[i].verdict == VERDICT_UNCLEAR &&
			   row->by_ret.items[i].change > args->threshold;
	if (args->has_threshold && unclear)
		notes_add(&row->notes, NOTE_INCONCLUSIVE,
			  "the change is past the threshold, but within the noise");
	row->by_ret.shown = by_ret && row->by_ret.count;
	if (!by_ret)
		note_slower_verdict(args, row);
}

static int check_code_compared(const struct args *args, const struct comparisons *comparisons)
{
	for (enum code_kind kind = 0; args->command == CMD_DIFF && kind < CODE_KINDS; kind++) {
		const char *keyword = dimensions[dimension_of_code(kind)].keyword;
		bool is_lacking = args->view.by[dimension_of_code(kind)];

		vec_for(row, &comparisons->rows)
			is_lacking &= !row->code[kind].shown;
		if (is_lacking)
			return log_err(
				-ENODATA,
				"'%s' has no mean costs to compare; measure both sides with '%s'",
				keyword, keyword);
	}
	return 0;
}

int compare_judge(const struct args *args, struct comparisons *comparisons)
{
	bool has_returns = false;
	int err;

	vec_for(note, &comparisons->warnings)
		log_warn("%s", note->text);
	err = check_compared(args, comparisons) ?: check_code_compared(args, comparisons);
	if (err)
		return err;
	vec_for(row, &comparisons->rows) {
		add_notes(args, row);
		has_returns |= row->by_ret.count != 0;
	}
	if (args->view.by[BY_RET] && !has_returns)
		return log_err(
			-ENODATA,
			"'by_ret' has no costs by return value to compare; measure both sides with 'by_ret', and with a metric of runs");
	if (args->has_threshold)
		apply_threshold(args, comparisons);
	if (args->same_verdicts)
		require_same_verdicts(comparisons);
	return 0;
}

int compare_status(const struct comparisons *comparisons)
{
	vec_for(failure, &comparisons->failures)
		log_warn("%s", *failure);
	return comparisons->failures.count ? STATUS_THRESHOLD : STATUS_OK;
}

int compare_finish(const struct args *args, struct comparisons *comparisons, struct output *output)
{
	return compare_judge(args, comparisons) ?: printer_put_once(args, output, &comparison_rows, comparisons) ?: compare_status(comparisons);
}

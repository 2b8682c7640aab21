// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/compare.h"

#include <errno.h>
#include <math.h>

#include "diff/print.h"

/* A gate that compared nothing must not pass. */
static int check_compared(const struct args *args, const struct comparisons *comparisons)
{
	bool compared = false;

	vec_for(row, &comparisons->rows) {
		compared |= comparison_is_whole(row);
		vec_for(note, &row->notes) {
			if (args->has_threshold && note->id == NOTE_DEAD_COUNTER)
				return log_err(-ENODATA,
					       "the threshold cannot be checked for %s of %s: %s",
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

static int apply_threshold(const struct comparisons *comparisons, double threshold)
{
	const struct comparison *worst = NULL;
	AUTO_FREE char *others = NULL;
	AUTO_FREE char *amount = NULL;
	size_t count = 0;

	vec_for(row, &comparisons->rows) {
		if (!comparison_fails(row, threshold))
			continue;
		count++;
		if (!worst || row->change > worst->change)
			worst = row;
	}
	if (!worst)
		return STATUS_OK;
	amount =
		isinf(worst->change) ? xstrdup("from 0") : xasprintf("%.1f%%", 100 * worst->change);
	others = count > 1 ? xasprintf(", as did %zu more", count - 1) : NULL;
	log_warn("%s of %s rose %s and passed the threshold of %g%%%s", worst->metric,
		 worst->target->name, amount, 100 * threshold, others ?: "");
	return STATUS_THRESHOLD;
}

int compare_finish(const struct args *args, struct comparisons *comparisons, struct output *output)
{
	int err;

	vec_for(note, &comparisons->warnings)
		log_warn("%s", note->text);
	err = check_compared(args, comparisons);
	if (err)
		return err;
	vec_for(row, &comparisons->rows) {
		if (args->has_threshold && row->verdict == VERDICT_UNCLEAR &&
		    row->change > args->threshold)
			notes_add(&row->notes, NOTE_INCONCLUSIVE,
				  "the change is past the threshold, but within the noise");
	}
	err = printer_put_once(args, output, &comparison_rows, comparisons);
	return err || !args->has_threshold ? err : apply_threshold(comparisons, args->threshold);
}

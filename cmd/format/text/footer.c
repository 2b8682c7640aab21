// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/text/footer.h"

#include <math.h>

#include "base/text.h"
#include "format/text/notes.h"
#include "format/table.h"

/* Whether every row of the target that can lose runs lost as many. */
static bool lost_alike(const struct row *rows, size_t count, const struct row *row, enum loss loss)
{
	for (size_t i = 0; i < count; i++) {
		if (rows[i].lost[loss] != row->lost[loss] && !rows[i].error &&
		    rows[i].metric->source != METRIC_RUNS)
			return false;
	}
	return true;
}

static void collect_gaps(struct note_list *list, const struct row *rows, size_t count, bool grouped)
{
	for (const struct row *row = rows; row < rows + count; row++) {
		if (row->error)
			note_list_add(list, row->target, row->target->name, NULL, NULL, "%s %s: %s",
				      row->has_runs || row->sampled.is_all ? row->metric->name
									   : "runs",
				      (row->has_raw && row->has_runs) || row->sampled.known
					      ? "has no total"
					      : "not measured",
				      row->error);
		for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
			struct digits lost = digits_count(grouped, row->lost[loss]);
			bool alike = lost_alike(rows, count, row, loss);

			if (row->lost[loss])
				note_list_add(list, row->target, row->target->name, loss_name(loss),
					      alike ? NULL : row->metric->name, "%s run%s lost%s%s",
					      lost.text, row->lost[loss] > 1 ? "s" : "",
					      alike ? "" : " for ", alike ? "" : row->metric->name);
		}
	}
}

/* Whether another line of the footer says it already. */
static bool is_repeat(const struct row *row, const struct note *note)
{
	return note_has_trait(note->id, TRAIT_REPEATS_ERROR) ||
	       (note->id == NOTE_FEW_SAMPLES && row_lacks_samples(row)) ||
	       (row->error && strstr(row->error, note->text)) ||
	       (note->id == NOTE_TAIL_CALL_TARGET && notes_have(&row->notes, NOTE_PER_ENTRY_RUN));
}

static void collect_notes(struct note_list *list, const struct row *row, bool hooks)
{
	vec_for(note, &row->notes) {
		bool of_metric = note_has_trait(note->id, TRAIT_OF_METRIC);

		if (row->is_folded || is_repeat(row, note) ||
		    (note_has_trait(note->id, TRAIT_OF_HOOK) && !hooks))
			continue;
		note_list_add(list, row->target, row->target->name, note_code(note->id),
			      of_metric ? row->metric->name : NULL, "%s%s%s",
			      of_metric ? row->metric->name : "", of_metric ? ": " : "",
			      note->text);
	}
}

/* A range for each metric, where the targets' calibrations differ. */
static void print_overhead(const struct report *report, struct output *output)
{
	const char *lead = "probe cost removed from each run: ";
	VEC(const char *) done = {};

	vec_for(row, &report->rows) {
		double low = row->overhead.per_run;
		double high = low;
		bool known = !row->overhead.done;
		struct digits highest;
		struct digits digits;

		vec_for(name, &done)
			known |= !strcmp(*name, row->metric->name);
		if (known)
			continue;
		*vec_push(&done) = row->metric->name;
		vec_for(other, &report->rows) {
			if (other->overhead.done &&
			    !strcmp(other->metric->name, row->metric->name)) {
				low = fmin(low, other->overhead.per_run);
				high = fmax(high, other->overhead.per_run);
			}
		}
		digits = digits_cost(output->terminal, row_is_in_ns(row), low, 0);
		fprintf(output->file, "%s%s", done.count == 1 ? lead : ", ", digits.text);
		highest = digits_cost(output->terminal, row_is_in_ns(row), high, 0);
		if (strcmp(digits.text, highest.text) != 0)
			fprintf(output->file, " to %s", highest.text);
		fputs(row_is_in_ns(row) ? " of " : " ", output->file);
		text_put(output->file, row->metric->name);
	}
	if (done.count)
		fputc('\n', output->file);
	else if (report->view.raw)
		fputs("raw: the probes' own cost is in these figures\n", output->file);
	vec_free(&done);
}

void footer_print(const struct report *report, struct short_names *names, struct output *output)
{
	struct note_list list = { .names_shown = 3, .names = names };
	FILE *out = output->file;
	size_t targets = 0;
	bool hooks = false;

	for (size_t i = 0, count; i < report->rows.count; i += count) {
		count = report_rows_of_target(report, &report->rows.items[i]);
		if (report->rows.items[i].is_folded)
			continue;
		targets++;
		collect_gaps(&list, &report->rows.items[i], count, output->terminal);
	}
	vec_for(row, &report->rows)
		hooks |= row->hook.cost.done;
	vec_for(row, &report->rows)
		collect_notes(&list, row,
			      hooks || report->view.group_owner ||
				      (row->target->attach_info &&
				       attach_info_has_costly_hook(row->target->attach_info)));
	print_overhead(report, output);
	if (hooks)
		fputs("hook: an estimate of what it costs to reach a program, from an empty one\n",
		      out);
	if (report->budget.limit && isfinite(report->budget.used))
		fprintf(out, "budget: %.2f%% used of %g%%\n", 100 * report->budget.used,
			100 * report->budget.limit);
	note_list_print(&list, targets, out);
	notes_print(&report->notes, out);
	if (report->folded)
		fprintf(out, "%zu more had no sample; run for longer, or 'zeros' lists %s\n",
			report->folded, report->folded > 1 ? "them" : "it");
	if (report->cut)
		fprintf(out, "%zu more past the limit\n", report->cut);
	if (report->idle)
		fprintf(out, "%zu %s%s did not run; 'zeros' lists %s\n", report->idle,
			report->view.group_owner ? "owner" : "target", report->idle > 1 ? "s" : "",
			report->idle > 1 ? "them" : "it");
}

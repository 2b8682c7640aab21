// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/remarks.h"

#include <math.h>

#include "base/text.h"
#include "format/table.h"

#define NAMES_SHOWN 3
#define MOST_REMARKS 30

/* One sentence, and the targets that it is about. */
struct remark {
	char *text;
	const struct target *first[NAMES_SHOWN];
	const struct target *latest;
	size_t count;
};

struct remarks {
	VEC(struct remark) list;
	size_t left_out;
};

static void PRINTF(3, 4)
	remark(struct remarks *remarks, const struct target *target, const char *format, ...)
{
	AUTO_FREE char *text = NULL;
	struct remark *found = NULL;
	va_list list;

	va_start(list, format);
	text = xvasprintf(format, list);
	va_end(list);
	vec_for(known, &remarks->list) {
		if (!strcmp(known->text, text))
			found = known;
	}
	if (!found && remarks->list.count == MOST_REMARKS) {
		remarks->left_out++;
		return;
	}
	if (!found) {
		found = vec_push(&remarks->list);
		found->text = take_ptr(text);
	}
	if (found->latest != target && found->count++ < NAMES_SHOWN)
		found->first[found->count - 1] = target;
	found->latest = target;
}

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

static void collect_gaps(struct remarks *remarks, const struct row *rows, size_t count,
			 bool grouped)
{
	for (const struct row *row = rows; row < rows + count; row++) {
		if (row->error)
			remark(remarks, row->target, "%s %s: %s",
			       row->has_runs ? row->metric->name : "runs",
			       row->has_raw ? "has no total" : "not measured", row->error);
		for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
			struct digits lost = digits_count(grouped, row->lost[loss]);
			bool alike = lost_alike(rows, count, row, loss);

			if (row->lost[loss])
				remark(remarks, row->target, "%s run%s lost%s%s (%s)", lost.text,
				       row->lost[loss] > 1 ? "s" : "", alike ? "" : " for ",
				       alike ? "" : row->metric->name, loss_name(loss));
		}
	}
}

static void collect_notes(struct remarks *remarks, const struct row *row)
{
	vec_for(note, &row->notes) {
		bool of_metric = note_has_trait(note->id, TRAIT_OF_METRIC);

		if (note_has_trait(note->id, TRAIT_REPEATS_ERROR))
			continue;
		remark(remarks, row->target, "%s%s%s (%s)", of_metric ? row->metric->name : "",
		       of_metric ? ": " : "", note->text, note_code(note->id));
	}
}

static void print_remark(const struct remark *remark, size_t targets, FILE *out)
{
	fputs("note: ", out);
	for (size_t i = 0; remark->count < targets && i < remark->count && i < NAMES_SHOWN; i++) {
		fputs(i ? ", " : "", out);
		text_put(out, remark->first[i]->name);
	}
	if (remark->count < targets && remark->count > NAMES_SHOWN)
		fprintf(out, " and %zu more", remark->count - NAMES_SHOWN);
	fputs(remark->count < targets ? ": " : "", out);
	text_put(out, remark->text);
	fputc('\n', out);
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
		digits = digits_real(output->terminal, low, 0);
		fprintf(output->file, "%s%s", done.count == 1 ? lead : ", ", digits.text);
		digits = digits_real(output->terminal, high, 0);
		if (round(low) != round(high))
			fprintf(output->file, " to %s", digits.text);
		fputs(strcmp(row->metric->unit, "ns") ? " " : " ns of ", output->file);
		text_put(output->file, row->metric->name);
	}
	if (done.count)
		fputc('\n', output->file);
	else if (report->view.raw)
		fputs("raw: the probes' own cost is in these figures\n", output->file);
	vec_free(&done);
}

void remarks_print(const struct report *report, struct output *output)
{
	struct remarks remarks = {};
	FILE *out = output->file;
	size_t targets = 0;

	for (size_t i = 0, count; i < report->rows.count; i += count, targets++) {
		count = report_rows_of_target(report, &report->rows.items[i]);
		collect_gaps(&remarks, &report->rows.items[i], count, output->terminal);
	}
	vec_for(row, &report->rows)
		collect_notes(&remarks, row);
	print_overhead(report, output);
	vec_for(remark, &remarks.list) {
		print_remark(remark, targets, out);
		free(remark->text);
	}
	vec_free(&remarks.list);
	if (remarks.left_out)
		fprintf(out, "note: %zu more notes are in the JSON output (-j)\n",
			remarks.left_out);
	vec_for(note, &report->notes) {
		fputs("note: ", out);
		text_put(out, note->text);
		fprintf(out, " (%s)\n", note_code(note->id));
	}
	if (report->cut)
		fprintf(out, "%zu more past the limit\n", report->cut);
	if (report->idle)
		fprintf(out, "%zu target%s did not run; 'zeros' lists %s\n", report->idle,
			report->idle > 1 ? "s" : "", report->idle > 1 ? "them" : "it");
}

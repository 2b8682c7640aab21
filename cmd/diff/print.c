// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/print.h"

#include <math.h>

#include "format/common_fields.h"
#include "format/text/notes.h"
#include "format/table.h"

static struct json_object *unit_to_json(const void *in_ns)
{
	return jv_text(*(const bool *)in_ns ? "ns" : "count");
}

static struct json_object *verdict_to_json(const void *verdict)
{
	return jv_text(verdict_name(*(const enum verdict *)verdict));
}

static const struct field fields[] = {
	{ .members = schema_fields },
	{ "target", VIA(comparison, target, target_fields) },
	{ "metric", AT(comparison, metric) },
	{ "unit", AT(comparison, in_ns), .to_json = unit_to_json },
	{ "old", AT(comparison, old) },
	{ "new", AT(comparison, new) },
	{ "change", AT(comparison, change) },
	{ "ci95", AT(comparison, ci95), .to_json = interval_to_json },
	{ "verdict", AT(comparison, verdict), .to_json = verdict_to_json },
	{ "notes", AT(comparison, notes) },
	{},
};

static void list_rows(const void *result, const struct row_writer *writer)
{
	const struct comparisons *all = result;

	vec_for(row, &all->rows) {
		struct comparison whole = *row;

		whole.notes = notes_joined(&row->notes, &all->warnings);
		row_put(writer, &whole);
		notes_clear(&whole.notes);
	}
}

static const char *verdict_words(const struct comparison *row)
{
	if (row->verdict != VERDICT_UNCLEAR)
		return verdict_name(row->verdict);
	return comparison_is_whole(row) ? "no clear change" : "not measured";
}

/* Enough to show a rare event, such as 0.004 misses a run. */
static int decimals_for(const struct comparison *row)
{
	double larger = fmax(row->old, row->new);

	return larger > 0 && larger < 1 ? 3 : 1;
}

static void add_line(struct table *table, const struct output *output, const struct comparison *row)
{
	const struct target *target = row->target;
	const char *place = target->prog ?: target->kind == TARGET_FUNC ? target->binary : NULL;

	table_end_line(table);
	table_real(table, output, row->old, decimals_for(row));
	table_real(table, output, row->new, decimals_for(row));
	if (isfinite(row->change))
		table_right(table, "%+.1f%%", 100 * row->change);
	else
		table_right(table, "-");
	if (isfinite(row->ci95[0]) && isfinite(row->ci95[1]))
		table_right(table, "%+.1f%% to %+.1f%%", 100 * row->ci95[0], 100 * row->ci95[1]);
	else
		table_right(table, "-");
	table_left(table, "%s", verdict_words(row));
	table_left(table, "%s%s", row->metric, row->in_ns ? " (ns)" : "");
	table_left(table, "%s%s%s%s%s", target->name, target->source ? "  " : "",
		   target->source ?: "", place ? "  in " : "", place ?: "");
}

static void print_notes(const struct comparisons *all, FILE *out)
{
	struct note_list list = { .names_shown = 1 };

	vec_for(row, &all->rows) {
		AUTO_FREE char *name = xasprintf("%s of %s", row->metric, row->target->name);

		vec_for(note, &row->notes) {
			if (!note_has_trait(note->id, TRAIT_REPEATS_ERROR))
				note_list_add(&list, row, name, "%s (%s)", note->text,
					      note_code(note->id));
		}
	}
	fputs(list.lines.count ? "\n" : "", out);
	note_list_print(&list, all->rows.count, out);
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct comparisons *all = result;
	struct output *output = printer->output;
	struct table table = {};

	if (!all->rows.count) {
		fputs("neither result holds a cost\n", output->file);
		return;
	}
	table_heading(&table, ">old|>new|>change|>95% interval|verdict|metric|target");
	vec_for(row, &all->rows)
		add_line(&table, output, row);
	table_print(&table, output);
	print_notes(all, output->file);
}

const struct row_kind comparison_rows = { fields, list_rows, .write_text = write_text };

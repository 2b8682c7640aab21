// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/print.h"

#include <math.h>

#include "base/text.h"
#include "format/csv.h"
#include "format/json.h"
#include "format/table.h"

#define MOST_NOTES 30

/* New ones go at the end. */
static const char *const columns[] = {
	"schema", CSV_TARGET_COLUMNS, "metric", "unit", "old", "new", "change",
	"ci95",	  "verdict",	      "notes",	NULL,
};

static bool has_interval(const struct comparison *row)
{
	return isfinite(row->ci95[0]) && isfinite(row->ci95[1]);
}

static struct json_object *to_json(const struct comparisons *all, const struct comparison *row)
{
	AUTO(notes_clear) struct notes notes = {};
	struct json_object *object = jv_object();
	struct json_object *interval = has_interval(row) ? jv_array() : NULL;

	notes_merge(&notes, &row->notes);
	notes_merge(&notes, &all->warnings);
	jv_set(object, "schema", jv_u64(SCHEMA_VERSION));
	jv_set(object, "target", jv_target(row->target));
	jv_set(object, "metric", jv_text(row->metric));
	jv_set(object, "unit", jv_text(row->in_ns ? "ns" : "count"));
	jv_set(object, "old", jv_real(row->old));
	jv_set(object, "new", jv_real(row->new));
	jv_set(object, "change", jv_real(row->change));
	if (jv_set(object, "ci95", interval)) {
		jv_append(interval, jv_real(row->ci95[0]));
		jv_append(interval, jv_real(row->ci95[1]));
	}
	jv_set(object, "verdict", jv_text(verdict_name(row->verdict)));
	jv_set(object, "notes", jv_notes(&notes));
	return object;
}

static void print_json(const struct comparisons *all, bool pretty, FILE *out)
{
	fputc('[', out);
	vec_for(row, &all->rows) {
		AUTO_JSON struct json_object *object = to_json(all, row);

		fprintf(out, "%s%s%s", row == all->rows.items ? "" : ",", pretty ? "\n" : "",
			jv_serialize(object, pretty));
	}
	fputs(pretty && all->rows.count ? "\n]\n" : "]\n", out);
}

static void print_csv(const struct comparisons *all, FILE *out)
{
	csv_put_header(out, columns);
	vec_for(row, &all->rows) {
		AUTO_JSON struct json_object *object = to_json(all, row);

		csv_put_object(out, columns, object);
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
	if (has_interval(row))
		table_right(table, "%+.1f%% to %+.1f%%", 100 * row->ci95[0], 100 * row->ci95[1]);
	else
		table_right(table, "-");
	table_left(table, "%s", verdict_words(row));
	table_left(table, "%s%s", row->metric, row->in_ns ? " (ns)" : "");
	table_left(table, "%s%s%s%s%s", target->name, target->source ? "  " : "",
		   target->source ?: "", place ? "  in " : "", place ?: "");
}

/* A note, the first row that has it, and how many do. */
struct remark {
	const struct note *note;
	const struct comparison *row;
	size_t count;
};

static void print_remark(const struct remark *remark, size_t rows, FILE *out)
{
	fputs("note: ", out);
	if (remark->count < rows) {
		text_put(out, remark->row->metric);
		fputs(" of ", out);
		text_put(out, remark->row->target->name);
		if (remark->count > 1)
			fprintf(out, " and %zu more", remark->count - 1);
		fputs(": ", out);
	}
	text_put(out, remark->note->text);
	fprintf(out, " (%s)\n", note_code(remark->note->id));
}

static void print_notes(const struct comparisons *all, FILE *out)
{
	struct remark remarks[MOST_NOTES];
	size_t left_out = 0;
	size_t count = 0;

	vec_for(row, &all->rows) {
		vec_for(note, &row->notes) {
			size_t i = 0;

			while (i < count && strcmp(remarks[i].note->text, note->text) != 0)
				i++;
			if (i < count)
				remarks[i].count++;
			else if (count < MOST_NOTES)
				remarks[count++] = (struct remark){ note, row, 1 };
			else
				left_out++;
		}
	}
	fputs(count ? "\n" : "", out);
	for (size_t i = 0; i < count; i++)
		print_remark(&remarks[i], all->rows.count, out);
	if (left_out)
		fprintf(out, "note: %zu more notes are in the JSON output (-j)\n", left_out);
}

static void print_text(const struct comparisons *all, struct output *output)
{
	struct table table = {};

	if (!all->rows.count) {
		fputs("neither result holds a cost\n", output->file);
		return;
	}
	table_right(&table, "old");
	table_right(&table, "new");
	table_right(&table, "change");
	table_right(&table, "95%% interval");
	table_left(&table, "verdict");
	table_left(&table, "metric");
	table_left(&table, "target");
	vec_for(row, &all->rows)
		add_line(&table, output, row);
	table_print(&table, output);
	print_notes(all, output->file);
}

void comparisons_print(const struct comparisons *comparisons, enum format_id format, bool pretty,
		       struct output *output)
{
	if (format == FORMAT_JSON)
		print_json(comparisons, pretty, output->file);
	else if (format == FORMAT_CSV)
		print_csv(comparisons, output->file);
	else
		print_text(comparisons, output);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/plain.h"

#include "base/clock.h"
#include "format/csv.h"
#include "format/json.h"
#include "top/columns.h"

/* New ones go at the end. */
static const char *const csv_columns[] = {
	"schema",
	"timestamp",
	"duration_ns",
	"host.name",
	"target.kind",
	"target.name",
	"target.id",
	"target.tag",
	"target.type",
	"owner.pid",
	"owner.comm",
	"metric",
	"unit",
	"method",
	"run_cnt",
	"value",
	"value_raw",
	"per_run.mean",
	"overhead.per_run",
	"runs_per_second",
	"cpu_share",
	"notes",
	"error",
	NULL,
};

static char *note_codes(const struct entry *entry)
{
	char *codes = xstrdup(entry->error ? "not_measured" : "");

	vec_for(note, &entry->notes) {
		AUTO_FREE char *earlier = codes;

		codes = xasprintf("%s%s%s", earlier, *earlier ? "," : "", note_code(note->id));
	}
	return codes;
}

static void add_line(struct table *table, const struct output *output, const struct entry *entry)
{
	AUTO_FREE char *codes = note_codes(entry);

	for (const struct column *column = columns; column < columns + COLUMN_COUNT; column++) {
		if (column->text)
			table_left(table, "%s", column->text(entry) ?: "-");
		else
			table_right(table, "%s",
				    digits_real(output->terminal && column->descending,
						column->number(entry), column->decimals)
					    .text);
	}
	table_left(table, "%s", codes);
	table_end_line(table);
}

static void write_text(const struct printer *printer, const struct model *model,
		       const struct report *report)
{
	time_t seconds = (time_t)(report->timestamp_ns / NS_PER_S);
	struct output *output = printer->output;
	struct entries sorted = {};
	struct table table = {};
	struct tm utc;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&seconds, &utc));
	fprintf(output->file, "%s%s  %.1f s  %zu program%s  %s runs/s  %s%% of a CPU\n",
		printer->printed ? "\n" : "", stamp, (double)report->duration_ns / NS_PER_S,
		model->entries.count, model->entries.count == 1 ? "" : "s",
		digits_real(output->terminal, model_total(model, GAUGE_RATE), 0).text,
		digits_real(output->terminal, 100 * model_total(model, GAUGE_SHARE), 2).text);
	for (const struct column *column = columns; column < columns + COLUMN_COUNT; column++)
		(column->text ? table_left : table_right)(&table, "%s", column->title);
	table_left(&table, "NOTES");
	table_end_line(&table);
	vec_for(entry, &model->entries)
		*vec_push(&sorted) = *entry;
	entries_sort(&sorted, (struct order){ .column = COLUMN_SHARE });
	vec_for(entry, &sorted)
		add_line(&table, output, *entry);
	vec_free(&sorted);
	table_print(&table, output);
}

static void add_fields(struct json_object *object, const struct entry *entry)
{
	struct json_object *owner = jv_set(object, "owner", entry->owner_pid ? jv_object() : NULL);

	if (owner) {
		jv_set(owner, "pid", jv_s64(entry->owner_pid));
		jv_set(owner, "comm", jv_text(entry->owner));
	}
	jv_set(object, "runs_per_second", jv_real(entry->gauges[GAUGE_RATE]));
	jv_set(object, "cpu_share", jv_real(entry->gauges[GAUGE_SHARE]));
}

static void write_rows(const struct printer *printer, const struct model *model,
		       const struct report *report)
{
	AUTO_JSON struct json_object *array = rows_to_json(report);
	FILE *out = printer->output->file;

	if (printer->format == FORMAT_CSV && !printer->printed)
		csv_put_header(out, csv_columns);
	for (size_t i = 0; i < report->rows.count; i++) {
		struct json_object *object = json_object_array_get_idx(array, i);

		add_fields(object, model_find(model, report->rows.items[i].target->id));
		if (printer->format == FORMAT_CSV)
			csv_put_object(out, csv_columns, object);
	}
	if (printer->format == FORMAT_JSON)
		jv_print(out, array, false);
}

int plain_write(struct printer *printer, const struct model *model, const struct report *report)
{
	(printer->format == FORMAT_TEXT ? write_text : write_rows)(printer, model, report);
	printer->printed++;
	return output_flush(printer->output);
}

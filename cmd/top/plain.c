// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "top/plain.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "format/report_rows.h"
#include "top/columns.h"

struct interval {
	const struct model *model;
	const struct report *report;
};

/* The heading, for a NULL entry. */
static void add_cell(struct table *table, const struct output *output, const struct column *column,
		     const struct entry *entry)
{
	if (!entry)
		(column->text ? table_left : table_right)(table, "%s", column->title);
	else if (column->text)
		table_left(table, "%s", column->text(entry) ?: "-");
	else
		table_right(table, "%s",
			    digits_real(output->terminal && column->descending,
					column->number(entry), column->decimals)
				    .text);
}

static char *codes_of(const struct entry *entry)
{
	char *codes = entry->error ? xstrdup(note_code(NOTE_NOT_MEASURED)) : NULL;

	vec_for(note, &entry->notes) {
		if (entry_shows_note(entry, note))
			text_append(&codes, ",", note_code(note->id));
	}
	return codes;
}

static void add_line(struct table *table, const struct output *output, const struct model *model,
		     const struct entry *entry)
{
	AUTO_FREE char *codes = entry ? codes_of(entry) : xstrdup("NOTES");

	for (int late = 0; late < 2; late++) {
		for (const struct column *column = columns; column < columns + COLUMN_ATTACHED;
		     column++) {
			if (column->needs[model->of_owners] != NEVER_SHOWN &&
			    (column->late && !model->of_owners) == late)
				add_cell(table, output, column, entry);
		}
	}
	table_left(table, "%s", codes ?: "-");
	/* It comes last, since it has spaces. */
	if (!model->of_owners)
		add_cell(table, output, &columns[COLUMN_ATTACHED], entry);
	table_end_line(table);
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct model *model = ((const struct interval *)result)->model;
	const struct report *report = ((const struct interval *)result)->report;
	time_t seconds = (time_t)(report->timestamp_ns / NS_PER_S);
	struct output *output = printer->output;
	double with_hooks = model_total_with_hooks(model);
	struct entries sorted = {};
	struct table table = {};
	struct tm utc;
	char stamp[32];

	strftime(stamp, sizeof(stamp), "%FT%TZ", gmtime_r(&seconds, &utc));
	fprintf(output->file, "%s%s  %.1f s  %zu %s%s  %s runs/s  %s%% of a CPU",
		printer->printed ? "\n" : "", stamp, (double)report->duration_ns / NS_PER_S,
		model->entries.count, model->of_owners ? "owner" : "program",
		model->entries.count == 1 ? "" : "s",
		digits_real(output->terminal, model_total(model, STAT_RATE), 0).text,
		digits_real(output->terminal, 100 * model_total(model, STAT_SHARE), 2).text);
	if (!isnan(with_hooks))
		fprintf(output->file, ", %s%% with hooks",
			digits_real(output->terminal, 100 * with_hooks, 2).text);
	fputc('\n', output->file);
	add_line(&table, output, model, NULL);
	vec_for(entry, &model->entries)
		*vec_push(&sorted) = *entry;
	entries_sort(&sorted, default_order(model->of_owners));
	vec_for(entry, &sorted)
		add_line(&table, output, model, *entry);
	vec_free(&sorted);
	table_print(&table, output);
}

struct top_row {
	struct report_row base;
	const struct entry *entry;
	const struct owner *owner; /* NULL if no process is known to hold it */
};

static const struct field owner_fields[] = {
	{ "pid", AT(owner, pid) },
	{ "comm", AT(owner, comm) },
	{},
};

static const struct field rate_fields[] = {
	{ "runs_per_second", AT(entry, stats[STAT_RATE]) },
	{ "cpu_share", AT(entry, stats[STAT_SHARE]) },
	{ "cpu_share_with_hook", AT(entry, stats[STAT_SHARE_WITH_HOOK]) },
	{},
};

static const struct field fields[] = {
	{ AT(top_row, base), .members = report_row_fields },
	{ "owner", VIA(top_row, owner, owner_fields) },
	{ VIA(top_row, entry, rate_fields) },
	{ "per_run", AT(top_row, base.row.per_run), .members = tail_fields },
	{},
};

static void list_rows(const void *result, const struct row_writer *writer)
{
	const struct interval *interval = result;

	vec_for(row, &interval->report->rows) {
		const struct entry *entry = model_find(interval->model, entry_id(row->target));
		const struct owner *owner = &row->target->attach_info->owner;
		struct top_row whole = { report_row_of(interval->report, row), entry,
					 owner->known ? owner : NULL };

		row_put(writer, &whole);
		notes_clear(&whole.base.row.notes);
	}
}

const struct row_kind top_rows = {
	fields,
	list_rows,
	write_text,
	/* Those that the kernel's statistics can fill. New ones go at the end. */
	.columns = "schema,timestamp,duration_ns,host.name,target.kind,target.name,target.id,"
		   "target.tag,target.type,owner.pid,owner.comm,metric,unit,method,run_cnt,value,"
		   "value_raw,per_run.mean,overhead.per_run,runs_per_second,cpu_share,notes,error,"
		   "hook.kind,hook.per_run,value_with_hook,cpu_share_with_hook,target.memory_bytes,"
		   "target.attachments,value_alone,syscall_cost",
};

int plain_write(struct printer *printer, const struct model *model, const struct report *report)
{
	return printer_put(printer, &top_rows, &(struct interval){ model, report });
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Records for the format `html`: the profile of all runs, the most costly records, their stacks. */
#include <math.h>

#include "base/text.h"
#include "format/report_rows.h"
#include "format/table.h"
#include "format/text/notes.h"
#include "format/trace/writer.h"

#define MAX_RECORDS 1000

struct kept_record {
	const struct target *target;
	__u64 weight;
	__u64 end_ns;
	struct table line;
	char *text; /* as the text format has it */
};

struct slowest {
	VEC(struct kept_record) records; /* up to twice MAX_RECORDS */
	__u64 first_ns;
	bool is_cut;
	__u64 least; /* once it is, the weight to beat */
};

struct traced {
	struct record_writer *writer;
	const struct record_totals *totals;
};

static int compare_records(const void *a, const void *b)
{
	const struct kept_record *left = a;
	const struct kept_record *right = b;

	return COMPARE(right->weight, left->weight) ?: COMPARE(left->end_ns, right->end_ns);
}

static void cut_to(struct slowest *self, size_t count)
{
	vec_sort(&self->records, compare_records);
	while (self->records.count > count) {
		struct kept_record *last = &self->records.items[--self->records.count];

		self->is_cut = true;
		self->least = last->weight;
		table_clear(&last->line);
		free(last->text);
	}
}

void slowest_free(struct slowest *slowest)
{
	cut_to(slowest, 0);
	vec_free(&slowest->records);
	free(slowest);
}

static char *describe(const struct target *target)
{
	return records_text.describe(target);
}

static void begin(struct record_writer *writer)
{
	writer->slowest = xcalloc(1, sizeof(*writer->slowest));
}

static char *text_of(struct record_writer *writer, const struct record *record)
{
	FILE *out = writer->out;
	char *text = NULL;
	size_t size;

	writer->out = xcheck(open_memstream(&text, &size));
	records_text.put(writer, record);
	if (fclose(writer->out))
		mem_exhausted();
	writer->out = out;
	return text;
}

static void add_heading(const struct record_writer *writer, struct table *table)
{
	table_right(table, "at");
	vec_for(column, &writer->columns)
		table_right(table, "%s", column->metric->name);
	for (int state = 0; writer->args->inside && state < THREAD_STATES; state++)
		table_right(table, "%s", thread_state_name(state));
	table_heading(table, ">ret|thread");
	if (writer->args->call_args.count)
		table_left(table, "arguments");
	table_left(table, "target");
}

static void add_args(const struct record *record, struct table *table)
{
	AUTO_FREE char *text = NULL;

	for (const struct arg_value *arg = record->args; arg < record->args + record->arg_count;
	     arg++) {
		char number[24];

		snprintf(number, sizeof(number), arg->type == ARG_U64 ? "%llu" : "%lld",
			 arg->number);
		text_append(&text, ", ", arg->text ?: arg->known ? number : "-");
	}
	table_left(table, "%s", text ?: "");
}

/* All but the target, whose short name depends on the others. */
static void add_cells(const struct record_writer *writer, const struct record *record,
		      struct table *table)
{
	const char *verdict = record->has_ret ? target_verdict(record->target, record->ret) : NULL;
	const struct output output = { .terminal = true };

	table_cost(table, &output, true, (double)(record->end_ns - writer->slowest->first_ns), 0);
	vec_for(column, &writer->columns)
		table_cost(table, &output, !strcmp(column->metric->unit, "ns"),
			   record->valid >> column->index & 1
				   ? (double)record->values[column->index]
				   : NAN,
			   0);
	for (int state = 0; writer->args->inside && state < THREAD_STATES; state++)
		table_cost(table, &output, true,
			   record->inside ? (double)record->inside->ns[state] : NAN, 0);
	if (verdict || !record->has_ret)
		table_right(table, "%s", verdict ?: "-");
	else
		table_right(table, "%lld", record->ret);
	table_left(table, record->has_thread ? "%s %u" : "%s", record->comm, record->tid);
	if (writer->args->call_args.count)
		add_args(record, table);
}

static void put_record(struct record_writer *writer, const struct record *record)
{
	size_t index = record_weight(writer)->index;
	__u64 weight = record->valid >> index & 1 ? record->values[index] : 0;
	struct slowest *self = writer->slowest;
	struct kept_record *kept;

	if (writer->args->stack || writer->args->inside)
		records_flame.put(writer, record);
	self->first_ns = self->first_ns ?: record->start_ns;
	if (self->is_cut && weight <= self->least)
		return;
	kept = vec_push(&self->records);
	*kept = (struct kept_record){ record->target, weight, record->end_ns,
				      .text = text_of(writer, record) };
	add_cells(writer, record, &kept->line);
	if (self->records.count == 2 * (size_t)MAX_RECORDS)
		cut_to(self, MAX_RECORDS);
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct traced *traced = result;
	const struct record_totals *totals = traced->totals;
	struct slowest *self = traced->writer->slowest;
	size_t first_subject = 1 + totals->report->rows.count;
	AUTO(short_names_clear) struct short_names names = {};
	struct output *output = printer->output;
	struct table table = {};

	report_write_text(printer, totals->report);
	if (totals->dropped)
		note_print(output->file,
			   "%llu records were dropped, because the output fell behind",
			   totals->dropped);
	if (!self->records.count)
		return;
	vec_for(record, &self->records)
		short_names_add_target(&names, record->target);
	if (self->is_cut)
		fprintf(output->file, "The %zu most costly of ", self->records.count);
	fprintf(output->file, "%llu record%s\n", totals->written, totals->written > 1 ? "s" : "");
	add_heading(traced->writer, &table);
	vec_for(record, &self->records) {
		table_move_line(&table, &record->line);
		table_left(&table, "%s", short_names_get(&names, record->target->name));
		table_set_subject(&table, first_subject + (record - self->records.items),
				  record->target->name);
	}
	table_print(&table, output);
	vec_for(record, &self->records) {
		output_set_subject(output, first_subject + (record - self->records.items));
		fputs(record->text, output->file);
	}
}

static void end(struct record_writer *writer, const struct record_totals *totals)
{
	static const struct row_kind kind = { .write_text = write_text };

	cut_to(writer->slowest, MAX_RECORDS);
	record_draw(writer, totals, &kind, &(struct traced){ writer, totals });
}

const struct record_format records_page = { text_printable, describe, begin, put_record, end };

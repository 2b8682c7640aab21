// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/records.h"

#include "format/format.h"
#include "format/trace/writer.h"

static int compare_columns(const void *a, const void *b)
{
	const struct column *left = a;
	const struct column *right = b;

	return COMPARE(left->metric->order, right->metric->order)
		       ?: COMPARE(left->index, right->index);
}

struct record_writer *record_writer_new(FILE *out, const struct args *args,
					const struct metric_set *metrics, __u32 shown)
{
	struct record_writer *writer = xcalloc(1, sizeof(*writer));

	writer->out = out;
	writer->args = args;
	writer->output_format = formats[args->format];
	writer->format = writer->output_format->records;
	writer->time_index = metric_set_find(metrics, "time");
	for (size_t i = 0; i < metrics->count; i++) {
		if (shown >> i & 1)
			*vec_push(&writer->columns) = (struct column){
				.metric = &metrics->items[i],
				.index = i,
				.label = writer->format->quote(metrics->items[i].name),
			};
	}
	vec_sort(&writer->columns, compare_columns);
	if (writer->format->begin)
		writer->format->begin(writer);
	return writer;
}

void record_writer_put(struct record_writer *writer, const struct record *record)
{
	writer->format->put(writer, record);
}

void record_writer_end(struct record_writer *writer, const struct record_totals *totals)
{
	if (writer->format->end)
		writer->format->end(writer, totals);
}

void record_writer_free(struct record_writer *writer)
{
	vec_for(description, &writer->descriptions)
		free(*description);
	for (size_t i = 0; i < THREAD_PLACES; i++)
		free(writer->threads[i].quoted);
	vec_for(column, &writer->columns)
		free(column->label);
	vec_free(&writer->columns);
	slowest_freep(&writer->slowest);
	timeline_freep(&writer->timeline);
	call_clear(&writer->calls);
	names_clear(&writer->names);
	vec_free(&writer->descriptions);
	free(writer);
}

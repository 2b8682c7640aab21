// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A json-c object for each record takes ten times as long as this code: most of a CPU at 100,000
 * records a second. So the library escapes each name once, and the rest is put together here.
 */
#include "format/records.h"

#include "base/clock.h"
#include "base/text.h"
#include "format/csv.h"
#include "format/json.h"
#include "format/record_format.h"

const char *record_description(struct record_writer *writer, const struct target *target)
{
	char **description = &writer->descriptions[target->index];

	if (!*description)
		*description = writer->format->describe(target);
	return *description;
}

static struct thread *thread_of(struct record_writer *writer, const struct record *record)
{
	struct thread *thread = &writer->threads[record->tid % THREAD_PLACES];

	if (thread->known && thread->tid == record->tid && !strcmp(thread->comm, record->comm))
		return thread;
	free(thread->quoted);
	*thread = (struct thread){ .known = true,
				   .tid = record->tid,
				   .quoted = writer->format->quote(record->comm) };
	memcpy(thread->comm, record->comm, sizeof(thread->comm));
	return thread;
}

static char *text_describe(const struct target *target)
{
	const char *place = target->kind == TARGET_SUBPROG ? target->prog : target->source;
	AUTO_FREE char *plain = place ? xasprintf("%s [%s]", target->name, place) : NULL;

	return text_printable(plain ?: target->name);
}

static void text_put_record(struct record_writer *writer, const struct record *record)
{
	const char *comm = thread_of(writer, record)->quoted;
	const char *verdict = record->has_ret ? target_verdict(record->target, record->ret) : NULL;

	for (size_t width = text_width(comm); width < 16; width++)
		put_text(writer, " ");
	put_text(writer, comm);
	if (record->has_thread)
		fprintf(writer->out, " %7u/%-7u [", record->pid, record->tid);
	else
		put_text(writer, "       -/-       [");
	put_padded(writer, record->cpu, 3, '0');
	put_text(writer, "] ");
	put_padded(writer, record->end_ns / NS_PER_S, 6, ' ');
	put_text(writer, ".");
	put_padded(writer, record->end_ns % NS_PER_S, 9, '0');
	put_text(writer, ": ");
	put_text(writer, record_description(writer, record->target));
	put_text(writer, ":");
	vec_for(column, &writer->columns) {
		put_text(writer, " ");
		put_text(writer, column->label);
		put_value(writer, "=", record, column, "-");
		if (record->valid >> column->index & 1 && !strcmp(column->metric->unit, "ns"))
			put_text(writer, "ns");
	}
	if (verdict) {
		put_text(writer, " ret=");
		put_text(writer, verdict);
	} else {
		put_ret(writer, " ret=", record, "-");
	}
	put_count_or(writer, " gap=", record->gap_ns, record->gap_ns, "-");
	put_text(writer, record->gap_ns ? "ns\n" : "\n");
}

char *record_json_quote(const char *text)
{
	AUTO_JSON struct json_object *value = jv_text(text);

	return xstrdup(jv_serialize(value, false));
}

static char *json_describe(const struct target *target)
{
	AUTO_JSON struct json_object *value = jv_target(target);

	return xstrdup(jv_serialize(value, false));
}

void record_json_put_metrics(const struct record_writer *writer, const struct record *record,
			     const char *before)
{
	vec_for(column, &writer->columns) {
		put_text(writer, column == writer->columns.items ? before : ",");
		put_text(writer, column->label);
		put_value(writer, ":", record, column, "null");
	}
}

static void json_put_record(struct record_writer *writer, const struct record *record)
{
	put_count(writer, "{\"timestamp_ns\":", record->end_ns);
	put_count(writer, ",\"start_ns\":", record->start_ns);
	put_count(writer, ",\"cpu\":", record->cpu);
	put_count_or(writer, ",\"pid\":", record->has_thread, record->pid, "null");
	put_count_or(writer, ",\"tid\":", record->has_thread, record->tid, "null");
	put_text(writer, ",\"comm\":");
	put_text(writer, thread_of(writer, record)->quoted);
	put_text(writer, ",\"target\":");
	put_text(writer, record_description(writer, record->target));
	put_ret(writer, ",\"ret\":", record, "null");
	put_count_or(writer, ",\"gap_ns\":", record->gap_ns, record->gap_ns, "null");
	put_text(writer, ",\"metrics\":{");
	record_json_put_metrics(writer, record, "");
	put_text(writer, "}}\n");
}

/* Fixed; the metrics follow them. */
static const char *const target_columns[] = { "kind",	"name",	    "id",     "tag",
					      "type",	"prog",	    "symbol", "binary",
					      "offset", "build_id", "source", NULL };

static char *csv_quote(const char *text)
{
	char *quoted = NULL;
	size_t size;
	FILE *memory = xcheck(open_memstream(&quoted, &size));

	csv_put_text(memory, text);
	return xcheck(fclose(memory) ? NULL : quoted);
}

static char *csv_describe(const struct target *target)
{
	AUTO_JSON struct json_object *object = jv_target(target);
	char *fields = NULL;
	size_t size;
	FILE *memory = xcheck(open_memstream(&fields, &size));

	csv_put_object(memory, target_columns, object);
	fields = xcheck(fclose(memory) ? NULL : fields);
	fields[size - 1] = '\0';
	return fields;
}

static void csv_begin(struct record_writer *writer)
{
	put_text(writer, "timestamp_ns,start_ns,cpu,pid,tid,comm");
	for (const char *const *name = target_columns; *name; name++)
		fprintf(writer->out, ",target.%s", *name);
	put_text(writer, ",ret,gap_ns");
	vec_for(column, &writer->columns) {
		AUTO_FREE char *name = xasprintf("metrics.%s", column->metric->name);

		put_text(writer, ",");
		csv_put_text(writer->out, name);
	}
	put_text(writer, "\n");
}

static void csv_put_record(struct record_writer *writer, const struct record *record)
{
	put_count(writer, "", record->end_ns);
	put_count(writer, ",", record->start_ns);
	put_count(writer, ",", record->cpu);
	put_count_or(writer, ",", record->has_thread, record->pid, "");
	put_count_or(writer, ",", record->has_thread, record->tid, "");
	put_text(writer, ",");
	put_text(writer, thread_of(writer, record)->quoted);
	put_text(writer, ",");
	put_text(writer, record_description(writer, record->target));
	put_ret(writer, ",", record, "");
	put_count_or(writer, ",", record->gap_ns, record->gap_ns, "");
	vec_for(column, &writer->columns)
		put_value(writer, ",", record, column, "");
	put_text(writer, "\n");
}

static const struct record_format text_format = { text_printable, text_describe, NULL,
						  text_put_record, NULL };
static const struct record_format json_format = { record_json_quote, json_describe, NULL,
						  json_put_record, NULL };
static const struct record_format csv_format = { csv_quote, csv_describe, csv_begin, csv_put_record,
						 NULL };

static const struct record_format *const formats[] = {
	[FORMAT_TEXT] = &text_format,
	[FORMAT_JSON] = &json_format,
	[FORMAT_CSV] = &csv_format,
	[FORMAT_PERFETTO] = &record_format_perfetto,
};

static int compare_columns(const void *a, const void *b)
{
	const struct column *left = a;
	const struct column *right = b;

	return COMPARE(left->metric->order, right->metric->order)
		       ?: COMPARE(left->index, right->index);
}

struct record_writer *record_writer_new(FILE *out, enum format_id format,
					const struct metric_set *metrics, __u32 shown,
					const struct targets *targets)
{
	struct record_writer *writer = xcalloc(1, sizeof(*writer));

	writer->out = out;
	writer->format = formats[format];
	writer->targets = targets;
	writer->descriptions = xcalloc(targets->count, sizeof(*writer->descriptions));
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
	for (size_t i = 0; i < writer->targets->count; i++)
		free(writer->descriptions[i]);
	for (size_t i = 0; i < THREAD_PLACES; i++)
		free(writer->threads[i].quoted);
	vec_for(column, &writer->columns)
		free(column->label);
	vec_free(&writer->columns);
	timeline_freep(&writer->timeline);
	free(writer->descriptions);
	free(writer);
}

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A json-c object for each record takes ten times as long as this code: most of a CPU at 100,000
 * records a second. So the library escapes each name once, and the rest is put together here.
 */
#include "format/records.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"
#include "format/csv.h"
#include "format/json.h"

/* Threads that share a place only cost some work twice. */
#define THREAD_PLACES 1024

struct thread {
	bool known;
	__u32 tid;
	char comm[17];
	char *quoted; /* `comm`, as the format writes it */
	__u64 latest_start_ns; /* perfetto: the thread's slice that ends last */
	__u64 latest_end_ns;
};

struct column {
	const struct metric *metric;
	size_t index; /* in a record's values */
	char *label;
};

struct record_format {
	char *(*quote)(const char *text);
	char *(*describe)(const struct target *target);
	void (*begin)(struct record_writer *writer);
	void (*put)(struct record_writer *writer, const struct record *record);
	void (*end)(struct record_writer *writer, const struct record_totals *totals);
};

struct record_writer {
	FILE *out;
	const struct record_format *format;
	const struct targets *targets;
	char **descriptions; /* by target; made at its first record */
	VEC(struct column) columns;
	int time_index;
	bool begun; /* a record has been written */
	struct thread threads[THREAD_PLACES];
};

static void put_text(const struct record_writer *writer, const char *text)
{
	fputs_unlocked(text, writer->out);
}

static void put_padded(const struct record_writer *writer, __u64 value, int width, char pad)
{
	char text[24];
	char *end = text + sizeof(text);
	char *first = end;

	do
		*--first = (char)('0' + value % 10);
	while (value /= 10);
	while (end - first < width)
		*--first = pad;
	fwrite_unlocked(first, 1, end - first, writer->out);
}

static void put_count(const struct record_writer *writer, const char *before, __u64 value)
{
	put_text(writer, before);
	put_padded(writer, value, 0, ' ');
}

static void put_count_or(const struct record_writer *writer, const char *before, bool known,
			 __u64 value, const char *absent)
{
	put_text(writer, before);
	if (known)
		put_padded(writer, value, 0, ' ');
	else
		put_text(writer, absent);
}

static void put_ret(const struct record_writer *writer, const char *before,
		    const struct record *record, const char *absent)
{
	bool negative = record->has_ret && record->ret < 0;

	put_text(writer, before);
	put_count_or(writer, negative ? "-" : "", record->has_ret,
		     negative ? -(__u64)record->ret : (__u64)record->ret, absent);
}

static void put_value(const struct record_writer *writer, const char *before,
		      const struct record *record, const struct column *column, const char *absent)
{
	put_count_or(writer, before, record->valid >> column->index & 1,
		     record->values[column->index], absent);
}

static const char *description_of(struct record_writer *writer, const struct target *target)
{
	char **description = &writer->descriptions[target->index];

	if (!*description)
		*description = writer->format->describe(target);
	return *description;
}

/* `fresh`, which may be NULL, is set if the thread is new or has a new name. */
static struct thread *thread_of(struct record_writer *writer, const struct record *record,
				bool *fresh)
{
	struct thread *thread = &writer->threads[record->tid % THREAD_PLACES];

	if (thread->known && thread->tid == record->tid && !strcmp(thread->comm, record->comm))
		return thread;
	free(thread->quoted);
	*thread = (struct thread){ .known = true,
				   .tid = record->tid,
				   .quoted = writer->format->quote(record->comm) };
	memcpy(thread->comm, record->comm, sizeof(thread->comm));
	if (fresh)
		*fresh = true;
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
	const char *comm = thread_of(writer, record, NULL)->quoted;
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
	put_text(writer, description_of(writer, record->target));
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

static char *json_quote(const char *text)
{
	AUTO_JSON struct json_object *value = jv_text(text);

	return xstrdup(jv_serialize(value, false));
}

static char *json_describe(const struct target *target)
{
	AUTO_JSON struct json_object *value = jv_target(target);

	return xstrdup(jv_serialize(value, false));
}

static void json_put_metrics(const struct record_writer *writer, const struct record *record,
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
	put_text(writer, thread_of(writer, record, NULL)->quoted);
	put_text(writer, ",\"target\":");
	put_text(writer, description_of(writer, record->target));
	put_ret(writer, ",\"ret\":", record, "null");
	put_count_or(writer, ",\"gap_ns\":", record->gap_ns, record->gap_ns, "null");
	put_text(writer, ",\"metrics\":{");
	json_put_metrics(writer, record, "");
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
	put_text(writer, thread_of(writer, record, NULL)->quoted);
	put_text(writer, ",");
	put_text(writer, description_of(writer, record->target));
	put_ret(writer, ",", record, "");
	put_count_or(writer, ",", record->gap_ns, record->gap_ns, "");
	vec_for(column, &writer->columns)
		put_value(writer, ",", record, column, "");
	put_text(writer, "\n");
}

/* Perfetto reads the Trace Event Format, in which times are microseconds. */
static void perfetto_begin(struct record_writer *writer)
{
	put_text(writer, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[");
}

static char *perfetto_describe(const struct target *target)
{
	AUTO_FREE char *name = json_quote(target->name);

	return xasprintf("\"name\":%s,\"cat\":\"%s\"", name, target_kind_name(target->kind));
}

static void put_microseconds(const struct record_writer *writer, const char *before, __u64 ns)
{
	put_count(writer, before, ns / NS_PER_US);
	put_text(writer, ".");
	put_padded(writer, ns % NS_PER_US, 3, '0');
}

/* Every CPU has an idle thread with id 0. Those, and threads without ids, get a track by CPU. */
#define FIRST_CPU_TRACK (1U << 30)

static void perfetto_name_track(const struct record_writer *writer, const struct record *record,
				const struct thread *thread)
{
	bool leads = record->pid == record->tid;

	for (int process = 0; process <= leads; process++)
		fprintf(writer->out,
			"\n{\"name\":\"%s_name\",\"ph\":\"M\",\"pid\":%u,\"tid\":%u,\"args\":{\"name\":%s}},",
			process ? "process" : "thread", record->pid, record->tid, thread->quoted);
}

/*
 * A slice is as long as the run's corrected time. The slices of its callees start later than that
 * would have it, by their probes' cost, so it is stretched to hold them.
 */
static __u64 slice_end(const struct record_writer *writer, const struct record *record,
		       struct thread *thread)
{
	__u64 end_ns = record->end_ns;

	if (record->valid >> writer->time_index & 1)
		end_ns = record->start_ns + record->values[writer->time_index];
	if (thread->latest_start_ns >= record->start_ns)
		end_ns = MAX(end_ns, thread->latest_end_ns);
	thread->latest_start_ns = record->start_ns;
	thread->latest_end_ns = end_ns;
	return end_ns;
}

static void perfetto_put_record(struct record_writer *writer, const struct record *record)
{
	struct record placed = *record;
	struct thread *thread;
	bool fresh = false;

	if (!record->has_thread || !record->tid) {
		placed.pid = 0;
		placed.tid = FIRST_CPU_TRACK + record->cpu;
		snprintf(placed.comm, sizeof(placed.comm), "CPU %d", record->cpu);
	}
	thread = thread_of(writer, &placed, &fresh);
	put_text(writer, writer->begun ? "," : "");
	writer->begun = true;
	if (fresh)
		perfetto_name_track(writer, &placed, thread);
	put_text(writer, "\n{");
	put_text(writer, description_of(writer, record->target));
	put_microseconds(writer, ",\"ph\":\"X\",\"ts\":", record->start_ns);
	put_microseconds(writer, ",\"dur\":", slice_end(writer, record, thread) - record->start_ns);
	put_count(writer, ",\"pid\":", placed.pid);
	put_count(writer, ",\"tid\":", placed.tid);
	put_count(writer, ",\"args\":{\"cpu\":", record->cpu);
	put_ret(writer, ",\"ret\":", record, "null");
	put_count_or(writer, ",\"gap_ns\":", record->gap_ns, record->gap_ns, "null");
	json_put_metrics(writer, record, ",");
	put_text(writer, "}}");
}

static void perfetto_end(struct record_writer *writer, const struct record_totals *totals)
{
	fprintf(writer->out, "\n],\"otherData\":{\"records\":%llu,\"dropped\":%llu}}\n",
		totals->written, totals->dropped);
}

static const struct record_format formats[] = {
	[FORMAT_TEXT] = { text_printable, text_describe, NULL, text_put_record, NULL },
	[FORMAT_JSON] = { json_quote, json_describe, NULL, json_put_record, NULL },
	[FORMAT_CSV] = { csv_quote, csv_describe, csv_begin, csv_put_record, NULL },
	[FORMAT_PERFETTO] = { json_quote, perfetto_describe, perfetto_begin, perfetto_put_record,
			      perfetto_end },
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
	writer->format = &formats[format];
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
	free(writer->descriptions);
	free(writer);
}

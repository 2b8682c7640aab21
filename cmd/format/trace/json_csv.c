// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Records as JSON and CSV. A json-c object for each record takes ten times as long as this code:
 * most of a CPU at 100,000 records a second. So the library escapes each name once, and integers
 * are written without it.
 */
#include "format/common_fields.h"
#include "format/csv.h"
#include "format/trace/writer.h"

const struct field record_fields[] = {
	{ "timestamp_ns", AT(record, end_ns) },
	{ "start_ns", AT(record, start_ns) },
	{ "cpu", AT(record, cpu), KNOWN_IF(record, has_cpu) },
	{ "pid", AT(record, pid), KNOWN_IF(record, has_thread) },
	{ "tid", AT(record, tid), KNOWN_IF(record, has_thread) },
	{ "comm", AT(record, comm) },
	{ "target", VIA(record, target, target_fields) },
	{ "ret", AT(record, ret), KNOWN_IF(record, has_ret) },
	{ "gap_ns", AT(record, gap_ns), .zero_is_null = true },
	{}, /* "metrics" follows, whose members are those of the run */
};

static struct json_object *args_to_json(const void *member)
{
	const struct record *record = member;
	struct json_object *array = record->arg_count ? jv_array() : NULL;

	for (const struct arg_value *arg = record->args; arg < record->args + record->arg_count;
	     arg++) {
		if (!arg->known || arg->text)
			jv_append(array, jv_text(arg->text));
		else
			jv_append(array, arg->type == ARG_U64 ? jv_u64(arg->number)
							      : jv_s64((__s64)arg->number));
	}
	return array;
}

static struct json_object *frames_to_json(const struct stack_frames *stack)
{
	struct json_object *array = stack ? jv_array() : NULL;

	for (size_t i = 0; stack && i < stack->count; i++) {
		struct json_object *frame = jv_append(array, jv_object());

		jv_set(frame, "name", jv_text(stack->items[i].name));
		jv_set(frame, "source", jv_text(stack->items[i].source));
	}
	return array;
}

static struct json_object *stack_to_json(const void *member)
{
	return frames_to_json(((const struct record *)member)->stack);
}

static struct json_object *inside_to_json(const void *member)
{
	const struct inside *inside = ((const struct record *)member)->inside;
	struct json_object *object, *stacks;

	if (!inside)
		return NULL;
	object = jv_object();
	stacks = jv_array();
	jv_set(object, "running_ns", jv_u64(inside->ns[THREAD_RUNNING]));
	jv_set(object, "blocked_ns", jv_u64(inside->ns[THREAD_BLOCKED]));
	jv_set(object, "preempted_ns", jv_u64(inside->ns[THREAD_PREEMPTED]));
	jv_set(object, "stacks", stacks);
	vec_for(stack, &inside->stacks) {
		struct json_object *entry = jv_append(stacks, jv_object());

		jv_set(entry, "state", jv_text(thread_state_name(stack->state)));
		jv_set(entry, "value", jv_u64(stack->ns));
		jv_set(entry, "stack", frames_to_json(&stack->frames));
	}
	return object;
}

const struct field record_call_fields[] = {
	{ "args", .optional = true, .to_json = args_to_json },
	{ "stack", .optional = true, .to_json = stack_to_json },
	{ "inside", .optional = true, .to_json = inside_to_json },
	{},
};

static bool is_asked_for(const struct args *args, const struct field *field)
{
	if (field->to_json == args_to_json)
		return args->call_args.count;
	return field->to_json == stack_to_json ? args->stack : args->inside;
}

void record_json_put_call(const struct record_writer *writer, const struct record *record)
{
	for (const struct field *field = record_call_fields; field->name; field++) {
		AUTO_JSON struct json_object *value = field->to_json(record);

		if (is_asked_for(writer->args, field))
			fprintf(writer->out, ",\"%s\":%s", field->name, jv_serialize(value, false));
	}
}

static void put_field(struct record_writer *writer, const struct record *record,
		      const struct field *field, bool json)
{
	if (field_is_integer(field)) {
		bool negative;
		__u64 size;
		bool known = field_read_integer(field, record, &negative, &size);

		put_count_or(writer, known && negative ? "-" : "", known, size, json ? "null" : "");
	} else if (field->offset == offsetof(struct record, comm)) {
		put_text(writer, record_comm(writer, record));
	} else if (field->members == target_fields) {
		put_text(writer, record_description(writer, record->target));
	} else {
		AUTO_JSON struct json_object *value = field_to_json(field, record);

		if (json)
			put_text(writer, jv_serialize(value, false));
		else
			csv_put_value(writer->out, value);
	}
}

char *record_json_quote(const char *text)
{
	AUTO_JSON struct json_object *value = jv_text(text);

	return xstrdup(jv_serialize(value, false));
}

static char *json_describe(const struct target *target)
{
	AUTO_JSON struct json_object *value = fields_to_json(target_fields, target);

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
	for (const struct field *field = record_fields; field->name; field++) {
		put_text(writer, field == record_fields ? "{\"" : ",\"");
		put_text(writer, field->name);
		put_text(writer, "\":");
		put_field(writer, record, field, true);
	}
	put_text(writer, ",\"metrics\":{");
	record_json_put_metrics(writer, record, "");
	put_text(writer, "}");
	record_json_put_call(writer, record);
	put_text(writer, "}\n");
}

const struct record_format records_json = { record_json_quote, json_describe,
					    .put = json_put_record };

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
	AUTO_JSON struct json_object *object = fields_to_json(target_fields, target);
	AUTO(columns_clear) struct columns columns = {};
	char *cells = NULL;
	size_t size;
	FILE *memory = xcheck(open_memstream(&cells, &size));

	columns_add_fields(&columns, target_fields);
	csv_put_cells(memory, &columns, object);
	return xcheck(fclose(memory) ? NULL : cells);
}

static void csv_begin(struct record_writer *writer)
{
	AUTO(columns_clear) struct columns columns = {};

	columns_add_fields(&columns, record_fields);
	vec_for(column, &writer->columns)
		*vec_push(&columns) = xasprintf("metrics.%s", column->metric->name);
	for (const struct field *field = record_call_fields; field->name; field++) {
		if (is_asked_for(writer->args, field))
			columns_add_names(&columns, field->name);
	}
	csv_put_cells(writer->out, &columns, NULL);
	put_text(writer, "\n");
}

static void csv_put_record(struct record_writer *writer, const struct record *record)
{
	for (const struct field *field = record_fields; field->name; field++) {
		put_text(writer, field == record_fields ? "" : ",");
		put_field(writer, record, field, false);
	}
	vec_for(column, &writer->columns)
		put_value(writer, ",", record, column, "");
	for (const struct field *field = record_call_fields; field->name; field++) {
		AUTO_JSON struct json_object *value = field->to_json(record);

		put_text(writer, is_asked_for(writer->args, field) ? "," : "");
		csv_put_value(writer->out, value);
	}
	put_text(writer, "\n");
}

const struct record_format records_csv = { csv_quote, csv_describe, csv_begin,
					   .put = csv_put_record };

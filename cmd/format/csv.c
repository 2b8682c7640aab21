// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/csv.h"

#include "base/text.h"
#include "format/json.h"

struct columns {
	char **items;
	size_t count;
	size_t room;
};

void csv_put_text(FILE *out, const char *text)
{
	AUTO_FREE char *printable = text_printable(text);
	const char *first = printable + strspn(printable, " ");
	bool formula = *first && strchr("=+-@", *first);
	bool quoted = formula || strpbrk(printable, ",;\"");

	if (quoted)
		fputs(formula ? "\"'" : "\"", out);
	for (const char *c = printable; *c; c++) {
		if (*c == '"')
			fputc('"', out);
		fputc(*c, out);
	}
	if (quoted)
		fputc('"', out);
}

void csv_put_header(FILE *out, const char *const *columns)
{
	for (; *columns; columns++) {
		csv_put_text(out, *columns);
		fputc(columns[1] ? ',' : '\n', out);
	}
}

/* A key may itself hold a dot, as a PMU event's name can, so the whole rest is tried first. */
static struct json_object *follow(struct json_object *object, const char *path)
{
	struct json_object *value;

	while (json_object_is_type(object, json_type_object)) {
		const char *dot = strchr(path, '.');
		AUTO_FREE char *key = NULL;

		if (json_object_object_get_ex(object, path, &value))
			return value;
		if (!dot)
			break;
		key = xcheck(strndup(path, dot - path));
		object = json_object_object_get(object, key);
		path = dot + 1;
	}
	return NULL;
}

static void put_value(FILE *out, struct json_object *value)
{
	switch (json_object_get_type(value)) {
	case json_type_null:
		break;
	case json_type_string:
		csv_put_text(out, json_object_get_string(value));
		break;
	case json_type_array:
	case json_type_object:
		csv_put_text(out, jv_serialize(value, false));
		break;
	default:
		fputs(jv_serialize(value, false), out);
	}
}

void csv_put_object(FILE *out, const char *const *columns, struct json_object *object)
{
	for (; *columns; columns++) {
		put_value(out, follow(object, *columns));
		fputc(columns[1] ? ',' : '\n', out);
	}
}

// NOLINTNEXTLINE(misc-no-recursion): as deep as bpfprof's own objects
static void collect_columns(struct columns *columns, const char *prefix, struct json_object *object)
{
	json_object_object_foreach(object, key, value) {
		bool nested = json_object_is_type(value, json_type_object);
		AUTO_FREE char *path = xasprintf("%s%s%s", prefix, key, nested ? "." : "");
		bool known = nested;

		if (nested)
			collect_columns(columns, path, value);
		vec_for(column, columns)
			known |= !strcmp(*column, path);
		if (!known)
			*vec_push(columns) = take_ptr(path);
	}
}

void csv_put_array(FILE *out, struct json_object *array)
{
	size_t count = json_object_array_length(array);
	struct columns columns = {};

	for (size_t i = 0; i < count; i++)
		collect_columns(&columns, "", json_object_array_get_idx(array, i));
	*vec_push(&columns) = NULL;
	csv_put_header(out, (const char *const *)columns.items);
	for (size_t i = 0; i < count; i++)
		csv_put_object(out, (const char *const *)columns.items,
			       json_object_array_get_idx(array, i));
	vec_for(column, &columns)
		free(*column);
	vec_free(&columns);
}

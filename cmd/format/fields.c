// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/fields.h"

/* The recursion in this file goes only as deep as bpfprof's own rows. */
// NOLINTBEGIN(misc-no-recursion)

static bool is_known(const struct field *field, const void *row)
{
	return !field->known || ((const bool *)row)[field->known - 1];
}

static const void *member_of(const struct field *field, const void *row)
{
	const void *member = (const char *)row + field->offset;

	return field->pointer ? *(const void *const *)member : member;
}

bool field_read_integer(const struct field *field, const void *row, bool *negative, __u64 *size)
{
	const void *member = member_of(field, row);

	if (field->type == FIELD_S32)
		*size = (__s64) * (const int *)member;
	else
		*size = field->type == FIELD_U32 ? *(const __u32 *)member : *(const __u64 *)member;
	*negative = field->type != FIELD_U64 && *size >> 63;
	*size = *negative ? -*size : *size;
	return is_known(field, row) && (*size || !field->zero_is_null);
}

static struct json_object *notes_to_json(const struct notes *notes)
{
	struct json_object *array = jv_array();

	vec_for(note, notes) {
		struct json_object *object = jv_append(array, jv_object());

		jv_set(object, "code", jv_text(note_code(note->id)));
		jv_set(object, "text", jv_text(note->text));
	}
	return array;
}

struct json_object *field_to_json(const struct field *field, const void *row)
{
	const void *member = member_of(field, row);
	const char *text;
	bool negative;
	__u64 size;

	if (!is_known(field, row) || !member)
		return NULL;
	if (field->to_json)
		return field->to_json(member);
	switch (field->type) {
	case FIELD_BOOL:
		return jv_bool(*(const bool *)member);
	case FIELD_S32 ... FIELD_U64:
		if (!field_read_integer(field, row, &negative, &size))
			return NULL;
		return negative ? jv_s64((__s64)-size) : jv_u64(size);
	case FIELD_REAL:
		return jv_real(*(const double *)member);
	case FIELD_TEXT:
	case FIELD_CHARS:
		text = field->type == FIELD_TEXT ? *(const char *const *)member : member;
		return text && (*text || !field->zero_is_null) ? jv_text(text) : NULL;
	case FIELD_NOTES:
		return notes_to_json(member);
	default:
		return fields_to_json(field->members, member);
	}
}

static void set_fields(struct json_object *object, const struct field *field, const void *row)
{
	for (; field->name || field->members; field++) {
		struct json_object *value;

		if (field->shown && !field->shown(member_of(field, row)))
			continue;
		if (!field->name) {
			set_fields(object, field->members, member_of(field, row));
			continue;
		}
		if (json_object_object_get_ex(object, field->name, &value)) {
			if (value && field->members)
				set_fields(value, field->members, member_of(field, row));
			continue;
		}
		value = field_to_json(field, row);
		if (value || !field->optional)
			jv_set(object, field->name, value);
	}
}

struct json_object *fields_to_json(const struct field *fields, const void *row)
{
	struct json_object *object = jv_object();

	set_fields(object, fields, row);
	return object;
}

static char *path_of(const char *parent, const char *name)
{
	return xasprintf("%s%s%s", parent, *parent && *name ? "." : "", name);
}

static void add_column(struct columns *columns, const char *path)
{
	vec_for(column, columns) {
		if (!strcmp(*column, path))
			return;
	}
	*vec_push(columns) = xstrdup(path);
}

static void add_fields(struct columns *columns, const char *parent, const struct field *field)
{
	for (; field->name || field->members; field++) {
		AUTO_FREE char *path = path_of(parent, field->name ?: "");

		if (field->members)
			add_fields(columns, path, field->members);
		else
			add_column(columns, path);
	}
}

void columns_add_fields(struct columns *columns, const struct field *fields)
{
	add_fields(columns, "", fields);
}

static void add_object(struct columns *columns, const char *parent, struct json_object *object)
{
	json_object_object_foreach(object, key, value) {
		AUTO_FREE char *path = path_of(parent, key);

		if (json_object_is_type(value, json_type_object))
			add_object(columns, path, value);
		else
			add_column(columns, path);
	}
}

void columns_add_object(struct columns *columns, struct json_object *row)
{
	add_object(columns, "", row);
}

void columns_add_names(struct columns *columns, const char *names_with_commas)
{
	AUTO_FREE char *names = xstrdup(names_with_commas);

	for (char *rest = names; rest;)
		add_column(columns, strsep(&rest, ","));
}

void columns_clear(struct columns *columns)
{
	vec_for(column, columns)
		free(*column);
	vec_free(columns);
}

struct json_object *column_value(struct json_object *row, const char *path)
{
	const char *dot = strchr(path, '.');
	AUTO_FREE char *key = dot ? xcheck(strndup(path, dot - path)) : NULL;
	struct json_object *value = json_object_object_get(row, key ?: path);

	return dot && value ? column_value(value, dot + 1) : value;
}
// NOLINTEND(misc-no-recursion)

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * A kind of row is a C structure and a table of its fields. JSON objects and the columns of CSV
 * both come from that table, and a unit test holds bpfprof.schema.json to it.
 */
#pragma once

#include "base/note.h"
#include "format/json.h"

enum field_type {
	FIELD_OTHER, /* it needs `members` or `to_json` */
	FIELD_BOOL,
	FIELD_S32,
	FIELD_U32,
	FIELD_S64,
	FIELD_U64,
	FIELD_REAL, /* null unless finite */
	FIELD_TEXT, /* a pointer; null if NULL */
	FIELD_CHARS, /* an array */
	FIELD_NOTES,
};

/*
 * A table of these ends with {}. Its order is that of the columns, so a new field goes at the end.
 * A name may come again: an object then gains those members, and anything else is passed over.
 */
struct field {
	const char *name; /* NULL puts its members straight into the enclosing object */
	size_t offset; /* set by AT(), as `type` is */
	enum field_type type;
	size_t known; /* set by KNOWN_IF() */
	bool zero_is_null; /* 0 or "" stands for an unknown value */
	bool optional; /* left out of JSON where it would be null */
	bool pointer; /* the member points to the structure that `members` describes */
	const struct field *members;
	/* These get the member's address, which without AT() is that of the row. */
	struct json_object *(*to_json)(const void *member);
	bool (*shown)(const void *member); /* false leaves it out of JSON */
};

// clang-format off
#define FIELD_TYPE(member) _Generic(&(member), \
	bool *: FIELD_BOOL, int *: FIELD_S32, __u32 *: FIELD_U32, __s64 *: FIELD_S64, \
	__u64 *: FIELD_U64, double *: FIELD_REAL, char **: FIELD_TEXT, const char **: FIELD_TEXT, \
	struct notes *: FIELD_NOTES, \
	default: _Generic((member), char *: FIELD_CHARS, default: FIELD_OTHER))
// clang-format on

/* The field's value is this member of `struct row`. */
#define AT(row, member) \
	.offset = offsetof(struct row, member), .type = FIELD_TYPE(((struct row *)0)->member)
/* The field is null unless this bool is true. */
#define KNOWN_IF(row, flag) .known = offsetof(struct row, flag) + 1
/* An object, made of the structure that this member points to. Null for NULL. */
#define VIA(row, member, fields) AT(row, member), .pointer = true, .members = (fields)
/* The field is left out where it is 0, empty or NULL. */
#define IF_SET .zero_is_null = true, .optional = true

/* Dotted paths into a row, such as "per_run.mean". It owns them. */
struct columns {
	char **items;
	size_t count;
	size_t room;
};

/* The caller puts these. */
struct json_object *fields_to_json(const struct field *fields, const void *row);
struct json_object *field_to_json(const struct field *field, const void *row);

static inline bool field_is_integer(const struct field *field)
{
	return field->type >= FIELD_S32 && field->type <= FIELD_U64 && !field->to_json;
}

/* Reads an integer field, as its sign and its size. False where it is null. */
bool field_read_integer(const struct field *field, const void *row, bool *negative, __u64 *size);

/* Each adds the columns that are not there yet. */
void columns_add_fields(struct columns *columns, const struct field *fields);
void columns_add_object(struct columns *columns, struct json_object *row);
void columns_add_names(struct columns *columns, const char *names_with_commas);
void columns_clear(struct columns *columns);
/* The row's value in a column. NULL if it is null or missing. */
struct json_object *column_value(struct json_object *row, const char *path);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* CSV made from JSON objects: a column is a dotted path, such as "per_run.mean". */
#pragma once

#include <json-c/json.h>
#include <stdio.h>

/* The fields of jv_target(). */
#define CSV_TARGET_COLUMNS                                                                     \
	"target.kind", "target.name", "target.id", "target.tag", "target.type", "target.prog", \
		"target.symbol", "target.binary", "target.offset", "target.build_id",          \
		"target.source"

/* Quotes as needed, and puts an apostrophe before text that a spreadsheet would run. */
void csv_put_text(FILE *out, const char *text);
/* `columns` ends with NULL. */
void csv_put_header(FILE *out, const char *const *columns);
/* A null or missing value is an empty field, and an array is its JSON text. */
void csv_put_object(FILE *out, const char *const *columns, struct json_object *object);
/* A header with every path in the array's objects, then a line for each. */
void csv_put_array(FILE *out, struct json_object *array);

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The format `csv`. */
#pragma once

#include "format/fields.h"

/* Quotes as needed, and puts an apostrophe before text that a spreadsheet would run. */
void csv_put_text(FILE *out, const char *text);
/* Null is an empty field, and an array or an object is its JSON text. */
void csv_put_value(FILE *out, struct json_object *value);
/* A line without its end: the row's values, or for NULL the columns' names. */
void csv_put_cells(FILE *out, const struct columns *columns, struct json_object *row);

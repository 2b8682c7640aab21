// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/csv.h"

#include "base/text.h"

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

void csv_put_value(FILE *out, struct json_object *value)
{
	if (json_object_is_type(value, json_type_string))
		csv_put_text(out, json_object_get_string(value));
	else if (json_object_is_type(value, json_type_array) ||
		 json_object_is_type(value, json_type_object))
		csv_put_text(out, jv_serialize(value, false));
	else if (value)
		fputs(jv_serialize(value, false), out);
}

void csv_put_cells(FILE *out, const struct columns *columns, struct json_object *row)
{
	vec_for(column, columns) {
		fputs(column == columns->items ? "" : ",", out);
		if (row)
			csv_put_value(out, column_value(row, *column));
		else
			csv_put_text(out, *column);
	}
}

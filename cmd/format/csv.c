// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/csv.h"

#include "base/text.h"
#include "format/format.h"
#include "format/records.h"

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

struct sheet {
	FILE *out;
	struct columns columns;
	VEC(struct json_object *) held; /* rows that wait until all columns are known */
};

static void put_line(void *context, struct json_object *row)
{
	struct sheet *sheet = context;

	csv_put_cells(sheet->out, &sheet->columns, row);
	fputs(sheet->columns.count ? "\n" : "", sheet->out);
}

static void hold_row(void *context, struct json_object *row)
{
	struct sheet *sheet = context;

	columns_add_object(&sheet->columns, row);
	*vec_push(&sheet->held) = json_object_get(row);
}

static void write_rows(const struct printer *printer, const struct row_kind *kind,
		       const void *result)
{
	struct sheet sheet = { .out = printer->output->file };

	if (kind->columns_from_rows)
		kind->list(result, &(struct row_writer){ kind->fields, hold_row, &sheet });
	else if (kind->columns)
		columns_add_names(&sheet.columns, kind->columns);
	else
		columns_add_fields(&sheet.columns, kind->fields);
	if (!printer->printed)
		put_line(&sheet, NULL);
	if (!kind->columns_from_rows)
		kind->list(result, &(struct row_writer){ kind->fields, put_line, &sheet });
	vec_for(row, &sheet.held) {
		put_line(&sheet, *row);
		json_object_put(*row);
	}
	vec_free(&sheet.held);
	columns_clear(&sheet.columns);
}

const struct format format_csv = { .write = write_rows, .records = &records_csv };

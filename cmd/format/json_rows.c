// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The format `json`: an array of rows. */
#include "format/format.h"
#include "format/records.h"

struct array {
	FILE *out;
	bool pretty;
	size_t count;
};

static void put_row(void *context, struct json_object *row)
{
	struct array *array = context;

	fprintf(array->out, "%s%s%s", array->count++ ? "," : "", array->pretty ? "\n" : "",
		jv_serialize(row, array->pretty));
}

/* Row by row: json-c takes some 7 kB for each, and there may be tens of thousands. */
static void write_rows(const struct printer *printer, const struct row_kind *kind,
		       const void *result)
{
	struct array array = { printer->output->file, printer->pretty && !printer->intervals, 0 };

	fputc('[', array.out);
	kind->list(result, &(struct row_writer){ kind->fields, put_row, &array });
	fputs(array.pretty && array.count ? "\n]\n" : "]\n", array.out);
}

const struct format format_json = { .write = write_rows, .records = &records_json };

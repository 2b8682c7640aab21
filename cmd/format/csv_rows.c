// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The format `csv`: a line for each row. */
#include "format/csv.h"
#include "format/format.h"
#include "format/records.h"

static void put_line(const struct printer *printer, const struct columns *columns,
		     struct json_object *row)
{
	if (!columns->count || (!row && printer->printed))
		return;
	csv_put_cells(printer->output->file, columns, row);
	fputc('\n', printer->output->file);
}

static void write_rows(const struct printer *printer, const struct row_kind *kind,
		       const void *result)
{
	rows_tabulate(printer, kind, result, put_line);
}

const struct format format_csv = { .write = write_rows, .records = &records_csv };

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/format.h"

#include "format/report_rows.h"

const struct format *const formats[] = {
#define FORMAT(id, name, commands) [id] = &format_##name,
#include "cli/format_table.h"
};

void row_put(const struct row_writer *writer, const void *row)
{
	AUTO_JSON struct json_object *object = fields_to_json(writer->fields, row);

	writer->put(writer->context, object);
}

struct tabulation {
	const struct printer *printer;
	table_line_fn *put;
	struct columns columns;
	VEC(struct json_object *) held; /* rows that wait until all columns are known */
};

static void pass_row(void *context, struct json_object *row)
{
	struct tabulation *table = context;

	table->put(table->printer, &table->columns, row);
}

static void hold_row(void *context, struct json_object *row)
{
	struct tabulation *table = context;

	columns_add_object(&table->columns, row);
	*vec_push(&table->held) = json_object_get(row);
}

void rows_tabulate(const struct printer *printer, const struct row_kind *kind, const void *result,
		   table_line_fn *put)
{
	struct tabulation table = { .printer = printer, .put = put };

	if (kind->columns_from_rows)
		kind->list(result, &(struct row_writer){ kind->fields, hold_row, &table });
	else if (kind->columns)
		columns_add_names(&table.columns, kind->columns);
	else
		columns_add_fields(&table.columns, kind->fields);
	pass_row(&table, NULL);
	if (!kind->columns_from_rows)
		kind->list(result, &(struct row_writer){ kind->fields, pass_row, &table });
	vec_for(row, &table.held) {
		pass_row(&table, *row);
		json_object_put(*row);
	}
	vec_free(&table.held);
	columns_clear(&table.columns);
}

struct printer printer_for(const struct args *args, struct output *output)
{
	return (struct printer){ output, args->format, args->pretty,
				 .intervals = args->interval_ns };
}

bool printer_is_cumulative(const struct printer *printer)
{
	return formats[printer->format]->cumulative;
}

int printer_put(struct printer *printer, const struct row_kind *kind, const void *result)
{
	if (printer_is_cumulative(printer) && printer->printed) {
		int err = output_restart(printer->output);

		if (err)
			return err;
	}
	formats[printer->format]->write(printer, kind, result);
	printer->printed++;
	return output_flush(printer->output);
}

int printer_put_once(const struct args *args, struct output *output, const struct row_kind *kind,
		     const void *result)
{
	struct printer printer = printer_for(args, output);

	return printer_put(&printer, kind, result);
}

int printer_write(struct printer *printer, const struct report *report)
{
	return printer_put(printer, &report_rows, report);
}

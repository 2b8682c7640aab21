// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Hands the rows of a result to a format. */
#include "format/format.h"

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

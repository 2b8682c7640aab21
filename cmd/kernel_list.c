// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `kernel list`: the functions that `kernel profile` would probe, and those that it would not. */
#include "commands.h"
#include "format/common_fields.h"
#include "format/format.h"
#include "format/table.h"
#include "method/kernel/kernel.h"
#include "target/kernel/functions.h"

struct kernel_row {
	struct target target;
	const char *probe;
	const char *prototype;
};

static const struct field fields[] = {
	{ AT(kernel_row, target), .members = target_fields },
	{ "probe", AT(kernel_row, probe) },
	{ "prototype", AT(kernel_row, prototype) },
	{ "notes", AT(kernel_row, target.notes) },
	{ "error", AT(kernel_row, target.error), .optional = true },
	{},
};

static void list_rows(const void *targets, const struct row_writer *writer)
{
	vec_for(target, (const struct targets *)targets)
		row_put(writer, &(struct kernel_row){ **target, (*target)->error ? "none" : "full",
						      kernel_func(*target)->prototype });
}

static void write_text(const struct printer *printer, const void *targets)
{
	struct table table = {};

	table_heading(&table, "module|function");
	vec_for(item, (const struct targets *)targets) {
		const struct target *target = *item;

		table_end_line(&table);
		table_left(&table, "%s", target->binary ?: "-");
		if (target->error)
			table_left(&table, "%s  [not probed: %s]", target->name, target->error);
		else
			table_left(&table, "%s", kernel_func(target)->prototype);
	}
	table_print(&table, printer->output);
}

const struct row_kind kernel_list_rows = { fields, list_rows, write_text,
					   .columns_from_rows = true };

int cmd_kernel_list(const struct args *args, struct output *output)
{
	AUTO(targets_clear) struct targets targets = {};

	return kernel_method_check() ?: kernel_resolve(args, true, &targets)
			       ?: printer_put_once(args, output, &kernel_list_rows, &targets);
}

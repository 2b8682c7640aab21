// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/format.h"

#include "format/flame.h"
#include "format/report_rows.h"

const struct format *const formats[] = {
#define FORMAT(id, name, commands) [id] = &format_##name,
#include "cli/format_table.h"
};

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
	const struct call_tree *tree = &report->tree;

	if (formats[printer->format]->draws)
		return flame_write(printer,
				   &(struct flame){ &tree->root, "profile", "", tree->sampled,
						    .calls_unit = "ns" });
	return printer_put(printer, &report_rows, report);
}

int flame_write(struct printer *printer, const struct flame *flame)
{
	return printer_put(printer, NULL, flame);
}

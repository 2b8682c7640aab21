// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/format.h"

#include <errno.h>

#include "cli/grammar.h"
#include "format/flame.h"
#include "format/report_rows.h"
#include "format/table.h"
#include "format/text/footer.h"

const struct format *const formats[] = {
#define FORMAT(id, name, commands) [id] = &format_##name,
#include "cli/format_table.h"
};

int format_check_output(const struct args *args, const struct output *output)
{
	const struct format *format = formats[args->format];
	bool is_trace = commands[args->command].keywords & BIT(KEY_ABOVE);

	if (format->is_binary && output->terminal)
		return log_err(-EUSAGE, "the format %s is binary; give it a file with -o",
			       format_names[args->format]);
	if (args->interval_ns && !is_trace && format->cumulative && format_has_stacks(format) &&
	    !output->pending)
		return log_err(
			-EUSAGE,
			"with 'interval', each picture replaces the one before; give it a file with -o");
	return 0;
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

int printer_draw(struct printer *printer, const struct flame *flame, const struct row_kind *kind,
		 const void *result)
{
	int err;

	printer->flame = flame;
	err = printer_put(printer, kind, result);
	printer->flame = NULL;
	return err;
}

int printer_write(struct printer *printer, const struct report *report)
{
	const struct call_tree *tree = &report->tree;
	AUTO_FREE char *title = NULL;
	AUTO_FREE char *subtitle = NULL;

	if (!tree->metric && formats[printer->format]->draws)
		return log_err(-ENODATA, "no stack was measured; the text format tells why");
	if (!tree->metric)
		return printer_put(printer, &report_rows, report);
	if (formats[printer->format]->draws)
		footer_print(report, NULL, &(struct output){ .file = stderr });
	title = xasprintf("%s by stack", tree->metric->name);
	subtitle = xasprintf("%s for %s on %s, Linux %s", tree->sampled ? "Sampled" : "Measured",
			     digits_time((double)report->duration_ns, 0).text, report->machine.name,
			     report->machine.kernel);
	return printer_draw(printer,
			    &(struct flame){ &tree->root, title, subtitle, tree->metric,
					     .sampled = tree->sampled },
			    &report_rows, report);
}

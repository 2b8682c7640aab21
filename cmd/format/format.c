// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/format.h"

static const struct format formats[] = {
	[FORMAT_TEXT] = { .write = text_write },
	[FORMAT_JSON] = { .write = rows_write_json },
	[FORMAT_CSV] = { .write = rows_write_csv },
	[FORMAT_PROMETHEUS] = { .write = prometheus_write, .cumulative = true },
};

bool printer_is_cumulative(const struct printer *printer)
{
	return formats[printer->format].cumulative;
}

int printer_write(struct printer *printer, const struct report *report)
{
	const struct format *format = &formats[printer->format];

	if (format->cumulative && printer->printed) {
		int err = output_restart(printer->output);

		if (err)
			return err;
	}
	format->write(printer, report);
	printer->printed++;
	return output_flush(printer->output);
}

/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The formats of a report. */
#pragma once

#include <json-c/json.h>

#include "host/output.h"
#include "result/report.h"

/* One command's output, over all its reports. */
struct printer {
	struct output *output;
	enum format_id format;
	bool pretty;
	bool intervals; /* more reports may follow */
	size_t printed;
};

struct format {
	void (*write)(const struct printer *printer, const struct report *report);
	bool cumulative; /* each report holds the whole run, and replaces the one before */
};

/* Writes the report and flushes it. */
int printer_write(struct printer *printer, const struct report *report);
bool printer_is_cumulative(const struct printer *printer);

void text_write(const struct printer *printer, const struct report *report);
void rows_write_json(const struct printer *printer, const struct report *report);
void rows_write_csv(const struct printer *printer, const struct report *report);
void prometheus_write(const struct printer *printer, const struct report *report);

/* The rows as a JSON array, which the caller puts. */
struct json_object *rows_to_json(const struct report *report);

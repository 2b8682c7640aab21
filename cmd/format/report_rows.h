/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The rows of a profile. */
#pragma once

#include "format/common_fields.h"
#include "format/format.h"

/* A row, with what its report says about all rows. */
struct report_row {
	struct period period;
	struct row row; /* borrowed, but for `notes`, which has the report's too */
	struct view view;
	bool has_budget;
	struct budget_use budget;
	bool has_per_call;
	struct per_call per_call;
};

extern const struct field report_row_fields[];
extern const struct field tail_fields[]; /* the rest of "per_run", which ends a table */
extern const struct row_kind report_rows; /* of a struct report */

/* The caller clears its row.notes. */
struct report_row report_row_of(const struct report *report, const struct row *row);
void report_write_text(const struct printer *printer, const void *result);

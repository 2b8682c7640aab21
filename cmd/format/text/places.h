/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Functions and source lines, as columns of a table. */
#pragma once

#include "format/table.h"
#include "result/report.h"

/* "by function" and "by line". */
extern const char *const place_captions[PLACE_KINDS];

void place_heading(struct table *table, enum place_kind kind);
void place_cells(struct table *table, enum place_kind kind, const struct source_line *line);
/* A table of them, with their costs. */
void places_print(const struct row *row, enum place_kind kind, struct output *output);
/* How many decimals show a cost for each run that may be a small fraction. */
int decimals_to_show(double cost);

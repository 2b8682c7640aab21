// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/text/places.h"

#include <math.h>

const char *const place_captions[PLACE_KINDS] = { "by function", "by line" };

void place_heading(struct table *table, enum place_kind kind)
{
	table_heading(table, kind == PLACE_FUNC ? "function" : "function|line|source");
}

void place_cells(struct table *table, enum place_kind kind, const struct source_line *line)
{
	AUTO_FREE char *location = source_line_location(line);

	table_left(table, "%s", line->function);
	if (kind == PLACE_FUNC)
		return;
	table_left(table, "%s", location);
	table_left(table, "%s", line->text ?: "");
}

int decimals_to_show(double cost)
{
	cost = fabs(cost);
	return cost > 0 && cost < 0.1 ? (int)fmin(fmax(ceil(-log10(cost)), 3), 6) : 1;
}

void places_print(const struct row *row, enum place_kind kind, struct output *output)
{
	const struct place_costs *places = &row->places[kind];
	struct table table = {};
	double all = 0;

	vec_for(place, places)
		all += (double)place->sum.value;
	table_heading(&table, ">  per run|>share");
	place_heading(&table, kind);
	vec_for(place, places) {
		double cost = (double)place->sum.value / (double)places->runs;

		table_end_line(&table);
		table_cost(&table, output, row_is_in_ns(row), cost, decimals_to_show(cost));
		table_share(&table, (double)place->sum.value / all);
		place_cells(&table, kind, place->line);
	}
	table_print(&table, output);
}

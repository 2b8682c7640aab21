// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/text/bars.h"

#include <sys/param.h>

#include "format/table.h"
#include "result/histogram.h"

#define MAX_LINES 20

struct line {
	__u32 first; /* bucket */
	__u64 count;
};

static size_t join_buckets(const struct row *row, __u32 per_line, struct line *lines)
{
	size_t count = 0;

	vec_for(bucket, &row->histogram) {
		__u32 first = hist_bucket(bucket->upper) / per_line * per_line;

		if (!count || lines[count - 1].first != first)
			lines[count++] = (struct line){ .first = first };
		lines[count - 1].count += bucket->count;
	}
	return count;
}

void bars_print(const struct row *row, struct output *output)
{
	AUTO_FREE struct line *lines = xcalloc(row->histogram.count, sizeof(*lines));
	struct table table = {};
	__u64 tallest = 1;
	__u32 per_line = 1;
	size_t count;

	while ((count = join_buckets(row, per_line, lines)) > MAX_LINES)
		per_line *= 2;
	for (size_t i = 0; i < count; i++)
		tallest = MAX(tallest, lines[i].count);
	table_heading(&table, ">  from|>to|>runs");
	for (size_t i = 0; i < count; i++) {
		__u32 last = lines[i].first + per_line - 1;
		__u64 from = MAX(hist_lower(lines[i].first), row->per_run.min);
		__u64 to = last < HIST_BUCKETS - 1 ? MIN(hist_upper(last), row->per_run.max)
						   : row->per_run.max;
		double share = (double)lines[i].count / (double)tallest;

		table_end_line(&table);
		if (i && lines[i].first != lines[i - 1].first + per_line) {
			table_right(&table, "...");
			table_end_line(&table);
		}
		table_cost(&table, output, row_is_in_ns(row), (double)from, 0);
		table_cost(&table, output, row_is_in_ns(row), (double)to, 0);
		table_count(&table, output, lines[i].count);
		table_bar(&table, share);
	}
	table_print(&table, output);
}

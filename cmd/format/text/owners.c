// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/text/owners.h"

#include <math.h>

#include "base/clock.h"
#include "format/table.h"

static bool is_time(const struct row *row)
{
	return row->metric->source == METRIC_TIME || row->metric->source == METRIC_CPU_TIME;
}

/* Each owner's line has every metric, so that one line is one agent. */
struct metrics {
	const struct row **items; /* the first row that has each */
	size_t count;
	size_t room;
	bool has_shared_hooks; /* so some owner would cost more alone */
};

static struct metrics metrics_of(const struct report *report)
{
	struct metrics metrics = {};

	vec_for(row, &report->rows) {
		bool known = row->metric->source == METRIC_RUNS;

		vec_for(first, &metrics)
			known |= (*first)->metric == row->metric;
		if (!known)
			*vec_push(&metrics) = row;
		metrics.has_shared_hooks |=
			row->hook.has_total && row->hook.alone.total != row->hook.total;
	}
	return metrics;
}

/* Time is given as a share of one CPU. */
static void add_total(struct table *table, const struct report *report, const struct output *output,
		      const struct row *row, bool known, __u64 total)
{
	if (known && is_time(row))
		table_real(table, output, 100 * (double)total / (double)report->duration_ns, 2);
	else
		table_count_if(table, output, known, total);
}

static void add_with_hooks(struct table *table, const struct report *report,
			   const struct output *output, const struct row *row, __u64 total)
{
	add_total(table, report, output, row, row->hook.kind ? row->hook.has_total : row->has_value,
		  row->hook.kind ? total : row->value);
}

static void add_line(struct table *table, const struct report *report, const struct output *output,
		     const struct metrics *metrics, const struct row *rows)
{
	const struct attach_info *attach_info = rows->target->attach_info;
	size_t count = report_rows_of_target(report, rows);

	table_end_line(table);
	table_left(table, "%s", rows->target->name);
	table_right(table, "%s",
		    attach_info->owner.known ? digits_count(false, attach_info->owner.pid).text
					     : "-");
	table_count(table, output, rows->target->programs);
	table_count_if(table, output, rows->has_runs, rows->run_cnt);
	vec_for(first, metrics) {
		const struct row *row = &(struct row){};

		for (size_t i = 0; i < count; i++)
			row = rows[i].metric == (*first)->metric ? &rows[i] : row;
		add_total(table, report, output, row, row->has_value, row->value);
		add_with_hooks(table, report, output, row, row->hook.total);
		if (metrics->has_shared_hooks)
			add_with_hooks(table, report, output, row, row->hook.alone.total);
	}
	table_right(table, "%s", digits_bytes(attach_info->memory_bytes).text);
}

void owners_print(const struct report *report, struct output *output)
{
	struct metrics metrics = metrics_of(report);
	struct table table = {};
	size_t owners = 0;

	table_heading(&table, "owner|>pid|>programs|>runs");
	vec_for(first, &metrics) {
		if ((*first)->metric->source == METRIC_TIME)
			table_right(&table, "CPU%%");
		else
			table_right(&table, "%s%s", (*first)->metric->name,
				    is_time(*first) ? "%" : "");
		table_right(&table, "with hooks");
		if (metrics.has_shared_hooks)
			table_right(&table, "alone");
	}
	table_right(&table, "memory");
	for (size_t i = 0; i < report->rows.count; owners++) {
		add_line(&table, report, output, &metrics, &report->rows.items[i]);
		i += report_rows_of_target(report, &report->rows.items[i]);
	}
	fprintf(output->file, "%zu owner%s  %.1f s\n\n", owners, owners > 1 ? "s" : "",
		(double)report->duration_ns / NS_PER_S);
	table_print(&table, output);
	vec_free(&metrics);
}

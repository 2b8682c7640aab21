// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `metric list`: every metric, tried on this machine. */
#include "commands.h"
#include "format/format.h"
#include "format/table.h"
#include "perf/counters.h"
#include "perf/liveness.h"
#include "perf/pmu.h"

#define NAMES_SHOWN 6

struct metric_row {
	struct metric metric;
	const char *summary;
	bool available;
	char *reason;
};

struct metric_rows {
	struct metric_row *items;
	size_t count;
	size_t room;
};

static const struct field fields[] = {
	{ "name", AT(metric_row, metric.name) },    { "unit", AT(metric_row, metric.unit) },
	{ "available", AT(metric_row, available) }, { "description", AT(metric_row, summary) },
	{ "reason", AT(metric_row, reason) },	    {},
};

static void add_metric(struct metric_rows *rows, const char *name, const char *summary)
{
	struct metric_row row = { .summary = summary };

	if (metric_parse(name, &row.metric))
		return;
	if (metric_always_counts(name))
		metric_put_to_test(&row.metric, MODE_KERNEL);
	row.reason = counter_try(&row.metric, MODE_KERNEL);
	row.available = !row.reason;
	*vec_push(rows) = row;
}

static void list_rows(const void *result, const struct row_writer *writer)
{
	vec_for(row, (const struct metric_rows *)result)
		row_put(writer, row);
}

/* The metrics that are missing for one reason share a line, which the first of them prints. */
static void print_missing(const struct metric_rows *rows, const struct metric_row *first, FILE *out)
{
	size_t count = 0;

	vec_for(row, rows) {
		if (row->available || strcmp(row->reason, first->reason) != 0)
			continue;
		if (row < first)
			return;
		if (count++ < NAMES_SHOWN)
			fprintf(out, "%s %s", row == first ? "\nnot available:" : "",
				row->metric.name);
	}
	if (count > NAMES_SHOWN)
		fprintf(out, " and %zu more", count - NAMES_SHOWN);
	fprintf(out, "\n  %s\n", first->reason);
}

static void write_text(const struct printer *printer, const void *result)
{
	const struct metric_rows *rows = result;
	struct table table = {};

	table_heading(&table, "metric|unit|what it counts");
	vec_for(row, rows) {
		if (!row->available)
			continue;
		table_end_line(&table);
		table_left(&table, "%s", row->metric.name);
		table_left(&table, "%s", row->metric.unit);
		table_left(&table, "%s", row->summary);
	}
	table_print(&table, printer->output);
	vec_for(row, rows) {
		if (!row->available)
			print_missing(rows, row, printer->output->file);
	}
}

const struct row_kind metric_list_rows = { fields, list_rows, .write_text = write_text };

int cmd_metric_list(const struct args *args, struct output *output)
{
	AUTO(pmu_events_clear) struct pmu_events events = {};
	struct metric_rows rows = {};
	int err;

	for (const struct metric_def *def = metric_defs; def->name; def++)
		add_metric(&rows, def->name, def->summary);
	pmu_list(PMU_ROOT, &events);
	vec_for(event, &events)
		add_metric(&rows, *event, "an event that the kernel lists in sysfs");
	err = printer_put_once(args, output, &metric_list_rows, &rows);
	vec_for(row, &rows)
		free(row->reason);
	vec_free(&rows);
	return err;
}

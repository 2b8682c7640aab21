// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A report's rows as JSON objects, and those as JSON or CSV text. */
#include "format/csv.h"
#include "format/format.h"
#include "format/json.h"

/* Fixed, so that every interval has the same columns. New ones go at the end. */
static const char *const columns[] = {
	"schema",
	"timestamp",
	"duration_ns",
	"host.name",
	"host.kernel",
	"host.arch",
	"host.cpu",
	CSV_TARGET_COLUMNS,
	"metric",
	"unit",
	"method",
	"run_cnt",
	"measured_cnt",
	"value",
	"value_scaled",
	"value_raw",
	"enabled",
	"running",
	"per_run.mean",
	"per_run.min",
	"per_run.p50",
	"per_run.p90",
	"per_run.p99",
	"per_run.max",
	"self_mean",
	"raw",
	"overhead.per_run",
	"overhead.spread",
	"lost.multiplexed",
	"lost.no_exit",
	"lost.table_full",
	"lost.read_failed",
	"lost.migrated",
	"lost.preempted",
	"lost.recursion",
	"notes",
	"error",
	"ci95",
	"samples",
	"per_call.function",
	"per_call.calls",
	"per_call.runs",
	"per_call.value",
	"histogram",
#define DIMENSION(id, word, ...) word,
#include "base/dimension_table.h"
	NULL,
};

static struct json_object *count_if(bool known, __u64 value)
{
	return known ? jv_u64(value) : NULL;
}

static struct json_object *cost_to_json(const struct cost *cost)
{
	struct json_object *object = jv_object();

	jv_set(object, "mean", cost->has_mean ? jv_real(cost->mean) : NULL);
	jv_set(object, "min", count_if(cost->has_range, cost->min));
	jv_set(object, "p50", count_if(cost->has_range, cost->p50));
	jv_set(object, "p90", count_if(cost->has_range, cost->p90));
	jv_set(object, "p99", count_if(cost->has_range, cost->p99));
	jv_set(object, "max", count_if(cost->has_range, cost->max));
	return object;
}

static void set_costs(struct json_object *object, const struct report *report,
		      const struct row *row)
{
	struct json_object *overhead = row->overhead.done ? jv_object() : NULL;
	struct json_object *lost = jv_object();

	jv_set(object, "run_cnt", count_if(row->has_runs, row->run_cnt));
	jv_set(object, "measured_cnt", jv_u64(row->measured_cnt));
	jv_set(object, "value", count_if(row->has_value, row->value));
	jv_set(object, "value_scaled", count_if(row->has_value, row->value));
	jv_set(object, "value_raw", count_if(row->has_raw, row->value_raw));
	jv_set(object, "enabled", count_if(row->has_raw, report->duration_ns));
	jv_set(object, "running", count_if(row->has_raw, report->duration_ns));
	jv_set(object, "per_run", cost_to_json(&row->per_run));
	if (row->has_self)
		jv_set(object, "self_mean", jv_real(row->self_mean));
	jv_set(object, "raw", jv_bool(report->view.raw));
	if (jv_set(object, "overhead", overhead)) {
		jv_set(overhead, "per_run", jv_real(row->overhead.per_run));
		jv_set(overhead, "spread", jv_real(row->overhead.spread));
	}
	jv_set(object, "lost", lost);
	for (enum loss loss = 0; loss < LOSS_COUNT; loss++) {
		if (row->lost[loss])
			jv_set(lost, loss_name(loss), jv_u64(row->lost[loss]));
	}
	if (row->has_ci95) {
		struct json_object *interval = jv_set(object, "ci95", jv_array());

		jv_append(interval, jv_real(row->ci95[0]));
		jv_append(interval, jv_real(row->ci95[1]));
	}
	if (row->has_samples)
		jv_set(object, "samples", jv_u64(row->samples));
}

static struct json_object *per_call_to_json(const struct report *report, const struct row *row)
{
	struct json_object *object = jv_object();
	double calls = (double)report->within_calls;

	jv_set(object, "function", jv_text(report->within->name));
	jv_set(object, "calls", jv_u64(report->within_calls));
	jv_set(object, "runs",
	       row->has_runs && calls ? jv_real((double)row->run_cnt / calls) : NULL);
	jv_set(object, "value",
	       row->has_value && calls ? jv_real((double)row->value / calls) : NULL);
	return object;
}

static struct json_object *histogram_to_json(const struct row *row)
{
	struct json_object *array = jv_array();

	vec_for(bucket, &row->histogram) {
		struct json_object *pair = jv_append(array, jv_array());

		jv_append(pair, jv_u64(bucket->upper));
		jv_append(pair, jv_u64(bucket->count));
	}
	return array;
}

static struct json_object *slices_to_json(const struct row_slices *slices,
					  const struct dimension_spec *dimension)
{
	struct json_object *array = slices->known ? jv_array() : NULL;

	vec_for(slice, slices) {
		struct json_object *object = jv_append(array, jv_object());

		jv_set(object, dimension->key, slice->has_key ? jv_s64(slice->key) : NULL);
		if (dimension->name_label)
			jv_set(object, "name", jv_text(slice->name));
		if (slices->has_packets)
			jv_set(object, "packets", jv_u64(slice->packets));
		jv_set(object, "run_cnt", count_if(slice->has_runs, slice->run_cnt));
		jv_set(object, "per_run", cost_to_json(&slice->per_run));
		jv_set(object, "value", count_if(slice->has_value, slice->value));
	}
	return array;
}

static struct json_object *row_to_json(const struct report *report, const struct row *row)
{
	AUTO(notes_clear) struct notes notes = {};
	struct json_object *object = jv_object();
	bool has_histogram = row->per_run.has_range || (row->has_value && !row->run_cnt);

	notes_merge(&notes, &row->notes);
	notes_merge(&notes, &report->notes);
	jv_set(object, "schema", jv_u64(SCHEMA_VERSION));
	jv_set(object, "timestamp", jv_timestamp(report->timestamp_ns));
	jv_set(object, "duration_ns", jv_u64(report->duration_ns));
	jv_set(object, "host", jv_machine(&report->machine));
	jv_set(object, "target", jv_target(row->target));
	jv_set(object, "metric", jv_text(row->metric->name));
	jv_set(object, "unit", jv_text(row->metric->unit));
	jv_set(object, "method", jv_text(row->method));
	set_costs(object, report, row);
	if (report->within)
		jv_set(object, "per_call", per_call_to_json(report, row));
	jv_set(object, "notes", jv_notes(&notes));
	if (row->error)
		jv_set(object, "error", jv_text(row->error));
	if (report->view.hist)
		jv_set(object, "histogram", has_histogram ? histogram_to_json(row) : NULL);
	for_each_dimension(by) {
		if (report->view.by[by])
			jv_set(object, dimensions[by].keyword,
			       slices_to_json(&row->by[by], &dimensions[by]));
	}
	return object;
}

struct json_object *rows_to_json(const struct report *report)
{
	struct json_object *array = jv_array();

	vec_for(row, &report->rows)
		jv_append(array, row_to_json(report, row));
	return array;
}

/* Row by row: json-c takes some 7 kB for each, and there may be tens of thousands. */
void rows_write_json(const struct printer *printer, const struct report *report)
{
	bool pretty = printer->pretty && !printer->intervals;
	FILE *out = printer->output->file;

	fputc('[', out);
	vec_for(row, &report->rows) {
		AUTO_JSON struct json_object *object = row_to_json(report, row);

		fputs(row == report->rows.items ? "" : ",", out);
		fputs(pretty ? "\n" : "", out);
		fputs(jv_serialize(object, pretty), out);
	}
	fputs(pretty && report->rows.count ? "\n]\n" : "]\n", out);
}

void rows_write_csv(const struct printer *printer, const struct report *report)
{
	if (!printer->printed)
		csv_put_header(printer->output->file, columns);
	vec_for(row, &report->rows) {
		AUTO_JSON struct json_object *object = row_to_json(report, row);

		csv_put_object(printer->output->file, columns, object);
	}
}

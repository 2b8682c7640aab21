// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/report_rows.h"

#include <math.h>

static const struct field range_fields[] = {
	{ "mean", AT(cost, mean), KNOWN_IF(cost, has_mean) },
	{ "min", AT(cost, min), KNOWN_IF(cost, has_range) },
	{ "p50", AT(cost, p50), KNOWN_IF(cost, has_range) },
	{ "p90", AT(cost, p90), KNOWN_IF(cost, has_range) },
	{ "p99", AT(cost, p99), KNOWN_IF(cost, has_range) },
	{ "max", AT(cost, max), KNOWN_IF(cost, has_range) },
	{},
};

/* Apart, since its column is the last. */
const struct field tail_fields[] = { { "p999", AT(cost, p999), KNOWN_IF(cost, has_range) }, {} };
static const struct field cost_fields[] = { { .members = range_fields },
					    { .members = tail_fields },
					    {} };

static const struct field overhead_fields[] = {
	{ "per_run", AT(calibration, per_run) },
	{ "spread", AT(calibration, spread) },
	{},
};

static const struct field lost_fields[] = {
	{ "multiplexed", AT(row, lost[LOSS_MULTIPLEXED]), IF_SET },
	{ "no_exit", AT(row, lost[LOSS_NO_EXIT]), IF_SET },
	{ "table_full", AT(row, lost[LOSS_TABLE_FULL]), IF_SET },
	{ "read_failed", AT(row, lost[LOSS_READ_FAILED]), IF_SET },
	{ "migrated", AT(row, lost[LOSS_MIGRATED]), IF_SET },
	{ "preempted", AT(row, lost[LOSS_PREEMPTED]), IF_SET },
	{ "recursion", AT(row, lost[LOSS_RECURSION]), IF_SET },
	{},
};

static const struct field per_call_fields[] = {
	{ "function", AT(per_call, function) },
	{ "calls", AT(per_call, calls) },
	{ "runs", AT(per_call, runs) },
	{ "value", AT(per_call, value) },
	{},
};

static const struct field budget_fields[] = {
	{ "limit", AT(budget_use, limit) },
	{ "used", AT(budget_use, used) },
	{},
};

static bool histogram_asked(const void *row)
{
	return ((const struct report_row *)row)->view.hist;
}

static struct json_object *histogram_to_json(const void *member)
{
	const struct row *row = &((const struct report_row *)member)->row;
	bool known = row->per_run.has_range || (row->has_value && !row->run_cnt);
	struct json_object *array = known ? jv_array() : NULL;

	vec_for(bucket, &row->histogram) {
		struct json_object *pair = jv_append(array, jv_array());

		jv_append(pair, jv_u64(bucket->upper));
		jv_append(pair, jv_u64(bucket->count));
	}
	return array;
}

static bool slices_asked(const void *slices)
{
	return ((const struct row_slices *)slices)->dimension != NULL;
}

static struct json_object *key_to_json(const struct row_slices *slices,
				       const struct row_slice *slice)
{
	AUTO_FREE char *text = row_slice_key(slices, slice);

	if (text && slices->form == KEY_AS_NUMBER)
		return jv_s64(slice->key);
	return text && slices->form == KEY_AS_UNSIGNED ? jv_u64(slice->key) : jv_text(text);
}

static struct json_object *slices_to_json(const void *member)
{
	const struct row_slices *slices = member;
	struct json_object *array = slices->known ? jv_array() : NULL;

	vec_for(slice, slices) {
		struct json_object *entry = jv_append(array, jv_object());
		double ends[] = { fmax((double)slice->run_cnt - slice->runs_half, 0),
				  (double)slice->run_cnt + slice->runs_half };

		jv_set(entry, slices->dimension->key, key_to_json(slices, slice));
		if (slices->dimension->name_label)
			jv_set(entry, "name", jv_text(slice->name));
		if (slices->dimension->of_calls)
			jv_set(entry, "type", jv_text(slice->type));
		if (slice->has_calls)
			jv_set(entry, "calls", jv_real(slice->calls));
		if (slices->has_packets)
			jv_set(entry, "packets", jv_u64(slice->packets));
		if (!slices->dimension->of_calls)
			jv_set(entry, "run_cnt", slice->has_runs ? jv_u64(slice->run_cnt) : NULL);
		if (slice->runs_half)
			jv_set(entry, "run_cnt_ci95", interval_to_json(ends));
		jv_set(entry, "per_run",
		       slices->dimension == &dimensions[BY_CALLEE] && !slice->has_runs
			       ? NULL
			       : fields_to_json(cost_fields, &slice->per_run));
		jv_set(entry, "value", slice->has_value ? jv_u64(slice->value) : NULL);
	}
	return array;
}

static bool places_asked(const void *places)
{
	return ((const struct place_costs *)places)->asked;
}

static struct json_object *places_to_json(const struct place_costs *places, enum place_kind kind)
{
	struct json_object *array = places->runs ? jv_array() : NULL;

	vec_for(place, places) {
		struct json_object *entry =
			jv_append(array, fields_to_json(place_fields[kind], place->line));
		struct cost cost = { .has_mean = true,
				     .mean = (double)place->sum.value / (double)places->runs };

		jv_set(entry, "per_run", fields_to_json(cost_fields, &cost));
		jv_set(entry, "value", jv_u64(place->sum.value));
	}
	return array;
}

static struct json_object *funcs_to_json(const void *places)
{
	return places_to_json(places, PLACE_FUNC);
}

static struct json_object *lines_to_json(const void *places)
{
	return places_to_json(places, PLACE_LINE);
}

static const struct field hook_fields[] = {
	{ "kind", AT(row_hook, kind) },
	{ AT(row_hook, cost), .members = overhead_fields },
	{},
};

static const struct field with_hook_fields[] = {
	{ "hook", KNOWN_IF(row_hook, cost.done), .members = hook_fields },
	{ "value_with_hook", AT(row_hook, total), KNOWN_IF(row_hook, has_total) },
	{ "value_alone", AT(row_hook, alone.total), KNOWN_IF(row_hook, has_total) },
	{ "syscall_cost", AT(row_hook, syscall_cost), KNOWN_IF(row_hook, has_syscall_cost),
	  .optional = true },
	{},
};

static bool hook_applies(const void *hook)
{
	return ((const struct row_hook *)hook)->kind != NULL;
}

static const struct field sampled_time_fields[] = {
	{ "value", AT(sampled_time, value), KNOWN_IF(sampled_time, known) },
	{ "share", AT(sampled_time, share), KNOWN_IF(sampled_time, known) },
	{ "ci95", AT(sampled_time, ci95), .to_json = interval_to_json },
	{},
};

static const struct field sampled_fields[] = {
	{ "all", AT(row_sampled, all) },
	{ "self", AT(row_sampled, self), .members = sampled_time_fields },
	{ "total", AT(row_sampled, total), .members = sampled_time_fields },
	{},
};

#define ROW(member) AT(report_row, row.member)
#define ROW_HAS(flag) KNOWN_IF(report_row, row.flag)
#define BREAKDOWN(id, keyword)                                                         \
	{                                                                              \
		keyword, ROW(by[id]), .to_json = slices_to_json, .shown = slices_asked \
	}

const struct field report_row_fields[] = {
	{ AT(report_row, period), .members = period_fields },
	{ "target", VIA(report_row, row.target, target_fields) },
	{ VIA(report_row, row.metric, metric_fields) },
	{ "method", ROW(method) },
	{ "run_cnt", ROW(run_cnt), ROW_HAS(has_runs) },
	{ "measured_cnt", ROW(measured_cnt) },
	{ "value", ROW(value), ROW_HAS(has_value) },
	{ "value_scaled", ROW(value), ROW_HAS(has_value) },
	{ "value_raw", ROW(value_raw), ROW_HAS(has_raw) },
	{ "enabled", AT(report_row, period.duration_ns), ROW_HAS(has_raw) },
	{ "running", AT(report_row, period.duration_ns), ROW_HAS(has_raw) },
	{ "per_run", ROW(per_run), .members = range_fields },
	{ "self_mean", ROW(self_mean), ROW_HAS(has_self), .optional = true },
	{ "raw", AT(report_row, view.raw) },
	{ "overhead", ROW(overhead), ROW_HAS(overhead.done), .members = overhead_fields },
	{ "lost", AT(report_row, row), .members = lost_fields },
	{ "notes", ROW(notes) },
	{ "error", ROW(error), .optional = true },
	{ "ci95", ROW(ci95), ROW_HAS(has_ci95), .optional = true, .to_json = interval_to_json },
	{ "samples", ROW(samples), ROW_HAS(has_samples), .optional = true },
	{ "per_call", AT(report_row, per_call), KNOWN_IF(report_row, has_per_call),
	  .optional = true, .members = per_call_fields },
	{ "histogram", .to_json = histogram_to_json, .shown = histogram_asked },
	BREAKDOWN(BY_CPU, "per_cpu"),
	BREAKDOWN(BY_RET, "by_ret"),
	BREAKDOWN(BY_PROCESS, "by_process"),
	BREAKDOWN(BY_THREAD, "by_thread"),
	BREAKDOWN(BY_CGROUP, "by_cgroup"),
	BREAKDOWN(BY_DEV, "by_dev"),
	{ "self_total", ROW(self_total), ROW_HAS(has_self_total), .optional = true },
	{ "seen_cnt", ROW(seen_cnt), ROW_HAS(is_estimate), .optional = true },
	{ "run_cnt_ci95", ROW(run_cnt_ci95), ROW_HAS(has_run_cnt_ci95), .optional = true,
	  .to_json = interval_to_json },
	{ "budget", AT(report_row, budget), KNOWN_IF(report_row, has_budget), .optional = true,
	  .members = budget_fields },
	{ "target", VIA(report_row, row.target, attach_info_fields) },
	BREAKDOWN(BY_CALLER, "by_caller"),
	BREAKDOWN(BY_ARG, "by_arg"),
	{ ROW(hook), .members = with_hook_fields, .shown = hook_applies },
	{ "by_func", ROW(places[PLACE_FUNC]), .to_json = funcs_to_json, .shown = places_asked },
	{ "by_line", ROW(places[PLACE_LINE]), .to_json = lines_to_json, .shown = places_asked },
	{ "sampled", ROW(sampled), ROW_HAS(sampled.known), .optional = true,
	  .members = sampled_fields },
/* Any breakdown that has no place above. */
#define DIMENSION(id, keyword, ...) BREAKDOWN(id, keyword),
#include "dimension_table.h"
	{},
};

static const struct field fields[] = {
	{ .members = report_row_fields },
	{ "per_run", ROW(per_run), .members = tail_fields },
	{},
};

struct report_row report_row_of(const struct report *report, const struct row *row)
{
	struct report_row whole = {
		.period = { report->timestamp_ns, report->duration_ns, &report->machine },
		.row = *row,
		.view = report->view,
		.has_budget = report->budget.limit > 0,
		.budget = report->budget,
		.has_per_call = report->within != NULL,
		.per_call = per_call_of(report, row),
	};

	whole.row.notes = notes_joined(&row->notes, &report->notes);
	return whole;
}

static void list_rows(const void *result, const struct row_writer *writer)
{
	const struct report *report = result;

	vec_for(row, &report->rows) {
		struct report_row whole = report_row_of(report, row);

		row_put(writer, &whole);
		notes_clear(&whole.row.notes);
	}
}

const struct row_kind report_rows = { fields, list_rows, .write_text = report_write_text };

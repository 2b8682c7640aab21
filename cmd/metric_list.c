// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* `metric list`: every metric, tried on this machine. */
#include "commands.h"
#include "format/json.h"
#include "format/table.h"
#include "perf/counters.h"
#include "perf/pmu.h"

static void add_metric(struct json_object *list, const char *name, const char *summary)
{
	AUTO_FREE char *reason = NULL;
	struct json_object *object;
	struct metric metric;

	if (metric_parse(name, &metric))
		return;
	reason = counter_try(&metric, MODE_KERNEL);
	object = jv_append(list, jv_object());
	jv_set(object, "name", jv_text(metric.name));
	jv_set(object, "unit", jv_text(metric.unit));
	jv_set(object, "available", jv_bool(!reason));
	jv_set(object, "description", jv_text(summary));
	jv_set(object, "reason", jv_text(reason));
}

static const char *field(struct json_object *object, const char *key)
{
	return json_object_get_string(json_object_object_get(object, key));
}

/* The metrics that are missing for one reason share a line. */
static void print_missing(struct json_object *list, FILE *out)
{
	enum {
		NAMES_SHOWN = 6
	};
	AUTO_JSON struct json_object *by_reason = jv_object();

	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *metric = json_object_array_get_idx(list, i);
		const char *reason = field(metric, "reason");

		if (reason)
			jv_append(json_object_object_get(by_reason, reason)
					  ?: jv_set(by_reason, reason, jv_array()),
				  jv_text(field(metric, "name")));
	}
	json_object_object_foreach(by_reason, reason, names) {
		size_t count = json_object_array_length(names);

		fputs("\nnot available:", out);
		for (size_t i = 0; i < count && i < NAMES_SHOWN; i++)
			fprintf(out, " %s",
				json_object_get_string(json_object_array_get_idx(names, i)));
		if (count > NAMES_SHOWN)
			fprintf(out, " and %zu more", count - NAMES_SHOWN);
		fprintf(out, "\n  %s\n", reason);
	}
}

static void print_text(struct json_object *list, struct output *output)
{
	struct table table = {};

	table_left(&table, "metric");
	table_left(&table, "unit");
	table_left(&table, "what it counts");
	for (size_t i = 0; i < json_object_array_length(list); i++) {
		struct json_object *metric = json_object_array_get_idx(list, i);

		if (field(metric, "reason"))
			continue;
		table_end_line(&table);
		table_left(&table, "%s", field(metric, "name"));
		table_left(&table, "%s", field(metric, "unit"));
		table_left(&table, "%s", field(metric, "description"));
	}
	table_print(&table, output);
	print_missing(list, output->file);
}

int cmd_metric_list(const struct args *args, struct output *output)
{
	AUTO(pmu_events_clear) struct pmu_events events = {};
	AUTO_JSON struct json_object *list = jv_array();

	for (const struct metric_def *def = metric_defs; def->name; def++)
		add_metric(list, def->name, def->summary);
	pmu_list(PMU_ROOT, &events);
	vec_for(event, &events)
		add_metric(list, *event, "an event that the kernel lists in sysfs");
	if (args->format == FORMAT_TEXT)
		print_text(list, output);
	else
		jv_print_list(args, output, list);
	return STATUS_OK;
}

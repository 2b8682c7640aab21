// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/common_fields.h"

#include <math.h>

#include "base/clock.h"
#include "perf/metric.h"
#include "target/source_line.h"

static struct json_object *version_to_json(const void *row __attribute__((unused)))
{
	return jv_u64(SCHEMA_VERSION);
}

const struct field schema_fields[] = { { "schema", .to_json = version_to_json }, {} };

static struct json_object *timestamp_to_json(const void *member)
{
	__u64 ns = *(const __u64 *)member;
	time_t seconds = (time_t)(ns / NS_PER_S);
	struct tm utc;
	char text[64];
	size_t length = strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &utc));

	snprintf(text + length, sizeof(text) - length, ".%03lluZ", ns % NS_PER_S / NS_PER_MS);
	return jv_text(text);
}

static const struct field host_fields[] = {
	{ "name", AT(machine, name) },
	{ "kernel", AT(machine, kernel) },
	{ "arch", AT(machine, arch) },
	{ "cpu", AT(machine, cpu) },
	{},
};

const struct field period_fields[] = {
	{ .members = schema_fields },
	{ "timestamp", AT(period, timestamp_ns), .to_json = timestamp_to_json },
	{ "duration_ns", AT(period, duration_ns) },
	{ "host", VIA(period, machine, host_fields) },
	{},
};

const struct field metric_fields[] = { { "metric", AT(metric, name) },
				       { "unit", AT(metric, unit) },
				       {} };

static struct json_object *kind_to_json(const void *target)
{
	return jv_text(((const struct target *)target)->kind->name);
}

static bool is_func(const void *target)
{
	return ((const struct target *)target)->kind->code == CODE_USER;
}

const struct field prog_fields[] = {
	{ "kind", .to_json = kind_to_json },  { "name", AT(target, name) },
	{ "id", AT(target, id), IF_SET },     { "tag", AT(target, tag), IF_SET },
	{ "type", AT(target, type), IF_SET }, {},
};

static const struct field func_fields[] = {
	{ "offset", AT(target, offset) },
	{ "build_id", AT(target, build_id) },
	{},
};

const struct field target_fields[] = {
	{ .members = prog_fields },
	{ "prog", AT(target, prog), IF_SET },
	{ "symbol", AT(target, symbol), IF_SET },
	{ "binary", AT(target, binary), IF_SET },
	{ .members = func_fields, .shown = is_func },
	{ "source", AT(target, source), IF_SET },
	{},
};

static const struct field owner_fields[] = {
	{ "pid", AT(owner, pid) },
	{ "comm", AT(owner, comm) },
	{ "cgroup", AT(owner, cgroup) },
	{},
};

static struct json_object *attachments_to_json(const void *member)
{
	const struct attach_info *attach_info = member;
	struct json_object *array = attach_info->hidden ? NULL : jv_array();

	vec_for(attachment, &attach_info->attachments) {
		struct json_object *entry = jv_append(array, jv_object());

		jv_set(entry, "kind", jv_text(attachment_kind_name(attachment->kind)));
		jv_set(entry, "where", jv_text(attachment->where));
	}
	return array;
}

static bool is_located(const void *member)
{
	const struct target *target = member;

	return !target->prog && target->attach_info && target->attach_info->located;
}

static bool is_program(const void *target)
{
	return ((const struct target *)target)->kind->is_program;
}

static const struct field owned_fields[] = {
	{ "owner", AT(attach_info, owner), KNOWN_IF(attach_info, owner.known),
	  .members = owner_fields },
	{ "memory_bytes", AT(attach_info, memory_bytes), .zero_is_null = true },
	{},
};

static const struct field attached_fields[] = { { "attachments", .to_json = attachments_to_json },
						{} };
static const struct field program_fields[] = { { VIA(target, attach_info, attached_fields) }, {} };

static const struct field located_fields[] = {
	{ VIA(target, attach_info, owned_fields) },
	{ .members = program_fields, .shown = is_program },
	{ "programs", AT(target, programs), IF_SET },
	{},
};

const struct field attach_info_fields[] = { { .members = located_fields, .shown = is_located },
					    {} };

struct json_object *interval_to_json(const void *ends)
{
	const double *end = ends;
	struct json_object *array = isfinite(end[0]) && isfinite(end[1]) ? jv_array() : NULL;

	for (size_t i = 0; array && i < 2; i++)
		jv_append(array, jv_real(end[i]));
	return array;
}

static const struct field func_place_fields[] = { { "name", AT(source_line, function) }, {} };

static const struct field line_place_fields[] = {
	{ "function", AT(source_line, function) },
	{ "file", AT(source_line, file) },
	{ "line", AT(source_line, number), .zero_is_null = true },
	{ "source", AT(source_line, text) },
	{},
};

const struct field *const place_fields[PLACE_KINDS] = { func_place_fields, line_place_fields };

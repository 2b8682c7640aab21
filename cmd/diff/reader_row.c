// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* One saved row, from its JSON object. Fields that `diff` has no use for are not looked at. */
#include <math.h>

#include "cli/value.h"
#include "diff/reader.h"
#include "format/json.h"
#include "perf/liveness.h"
#include "target/prog/prog.h"

/* Counters have 64 bits. */
#define LARGEST 0x1p64

/* An object's members. The first one that is wrong leaves its complaint in `*wrong`. */
struct members {
	struct json_object *object; /* NULL has no members */
	const char *path;
	char **wrong;
};

static void complain(const struct members *members, const char *key, const char *should_be)
{
	if (!*members->wrong)
		*members->wrong =
			xasprintf("'%s%s' of this row should be %s; save the result again",
				  members->path, key, should_be);
}

static struct json_object *member(const struct members *members, const char *key)
{
	return members->object ? json_object_object_get(members->object, key) : NULL;
}

static struct json_object *member_of_type(const struct members *members, const char *key,
					  enum json_type type, const char *should_be)
{
	struct json_object *value = member(members, key);

	if (!value || json_object_is_type(value, type))
		return value;
	complain(members, key, should_be);
	return NULL;
}

static struct members members_of(const struct members *members, const char *key, const char *path)
{
	return (struct members){ member_of_type(members, key, json_type_object, "an object"), path,
				 members->wrong };
}

static const char *text_of(const struct members *members, const char *key)
{
	return json_object_get_string(member_of_type(members, key, json_type_string, "text"));
}

static const char *required_text(const struct members *members, const char *key)
{
	const char *text = text_of(members, key);

	if (!text)
		complain(members, key, "there");
	return text ?: "";
}

static bool is_number(struct json_object *value)
{
	return json_object_is_type(value, json_type_int) ||
	       json_object_is_type(value, json_type_double);
}

/* Other tools write large integers as 1e+17, so all numbers are taken as reals. */
static double as_number(const struct members *members, const char *key, struct json_object *value)
{
	double number = json_object_get_double(value);

	if (!value)
		return NAN;
	if (is_number(value) && number >= 0 && number <= LARGEST)
		return number;
	complain(members, key, "a number from 0 to 2^64");
	return NAN;
}

static double number_of(const struct members *members, const char *key)
{
	return as_number(members, key, member(members, key));
}

static double number_or(const struct members *members, const char *key, double otherwise)
{
	double number = number_of(members, key);

	return isnan(number) ? otherwise : number;
}

static double count_or(const struct members *members, const char *key, double otherwise)
{
	double count = number_or(members, key, otherwise);

	if (count != floor(count))
		complain(members, key, "a whole number");
	return count;
}

static bool has_key(const struct members *members, const char *key)
{
	return json_object_object_get_ex(members->object, key, NULL);
}

static const struct target *read_target(const struct members *row, struct targets *targets)
{
	struct members members = members_of(row, "target", "target.");
	const char *kind = required_text(&members, "kind");
	struct target *target = targets_add(targets, target_kind_named(kind) ?: &prog_kind,
					    required_text(&members, "name"));
	double id = count_or(&members, "id", 0);
	double offset = count_or(&members, "offset", 0);

	if (!target_kind_named(kind)) {
		AUTO_FREE char *names = target_kind_names();

		complain(&members, "kind", names);
	}
	target->id = id <= UINT32_MAX ? (__u32)id : 0;
	target->offset = offset < LARGEST ? (__u64)offset : 0;
	if (!value_tag(text_of(&members, "tag") ?: "", target->tag))
		*target->tag = '\0';
	target->type = xstrdup(text_of(&members, "type"));
	target->prog = xstrdup(text_of(&members, "prog"));
	target->symbol = xstrdup(text_of(&members, "symbol"));
	target->binary = xstrdup(text_of(&members, "binary"));
	target->build_id = xstrdup(text_of(&members, "build_id"));
	target->source = xstrdup(text_of(&members, "source"));
	return target;
}

static void read_machine(const struct members *row, struct machine *machine)
{
	struct members host = members_of(row, "host", "host.");

	snprintf(machine->name, sizeof(machine->name), "%s", text_of(&host, "name") ?: "");
	snprintf(machine->kernel, sizeof(machine->kernel), "%s", text_of(&host, "kernel") ?: "");
	snprintf(machine->arch, sizeof(machine->arch), "%s", text_of(&host, "arch") ?: "");
	snprintf(machine->cpu, sizeof(machine->cpu), "%s", text_of(&host, "cpu") ?: "");
}

static void read_interval(const struct members *members, struct saved_row *row)
{
	struct json_object *ends = member_of_type(members, "ci95", json_type_array, "[low, high]");
	double low;
	double high;

	if (!ends)
		return;
	low = as_number(members, "ci95", json_object_array_get_idx(ends, 0));
	high = as_number(members, "ci95", json_object_array_get_idx(ends, 1));
	if (low > high)
		complain(members, "ci95", "[low, high]");
	/* The lower end stops at 0. */
	row->ci95_half = low ? (high - low) / 2 : fmax(high - row->mean, high / 2);
}

/* The size of a number that may be negative, or 0 if there is none. */
static double magnitude_of(const struct members *members, const char *key)
{
	struct json_object *value = member(members, key);
	double magnitude = fabs(json_object_get_double(value));

	if (!value || (is_number(value) && magnitude <= LARGEST))
		return magnitude;
	complain(members, key, "a number");
	return 0;
}

static bool has_note(const struct members *row, const char *code)
{
	struct json_object *notes = member(row, "notes");
	size_t count =
		json_object_is_type(notes, json_type_array) ? json_object_array_length(notes) : 0;

	for (size_t i = 0; i < count; i++) {
		struct json_object *found =
			json_object_object_get(json_object_array_get_idx(notes, i), "code");

		if (!strcmp(json_object_get_string(found) ?: "", code))
			return true;
	}
	return false;
}

static enum note_id find_gap(const struct members *row)
{
	for (enum note_id id = NOTE_NONE + 1; id < NOTE_COUNT; id++) {
		if ((id == NOTE_COMMAND_FAILED || note_has_trait(id, TRAIT_GAP)) &&
		    has_note(row, note_code(id)))
			return id;
	}
	return NOTE_NONE;
}

static struct saved_return read_cost(const struct members *cost)
{
	struct saved_return read = {
		.mean = number_of(cost, "mean"),
		.min = number_of(cost, "min"),
		.p50 = number_of(cost, "p50"),
		.p90 = number_of(cost, "p90"),
		.p99 = number_of(cost, "p99"),
		.p999 = number_of(cost, "p999"),
		.max = number_of(cost, "max"),
	};

	if (isnan(read.min + read.p50 + read.p90 + read.p99))
		read.max = NAN;
	return read;
}

static void read_returns(const struct members *members, struct saved_row *row)
{
	struct json_object *entries = member_of_type(members, "by_ret", json_type_array, "a list");

	for (size_t i = 0; entries && i < json_object_array_length(entries); i++) {
		struct json_object *object = json_object_array_get_idx(entries, i);
		struct members entry = { object, "by_ret.", members->wrong };
		struct saved_return *part;
		struct members cost;

		if (!json_object_is_type(object, json_type_object) ||
		    !is_number(member(&entry, "ret")) || i == READER_MAX_RETURNS) {
			complain(members, "by_ret",
				 "a list of up to 1,024 entries, each with its 'ret'");
			return;
		}
		cost = members_of(&entry, "per_run", "by_ret.per_run.");
		part = vec_push(&row->by_ret);
		*part = read_cost(&cost);
		part->ret = json_object_get_int64(member(&entry, "ret"));
		part->runs = count_or(&entry, "run_cnt", 0);
	}
}

static void read_code(const struct members *members, enum code_kind kind, struct names *names,
		      struct saved_row *row)
{
	const char *key = dimensions[dimension_of_code(kind)].keyword;
	struct json_object *entries = member_of_type(members, key, json_type_array, "a list");
	AUTO_FREE char *path = xasprintf("%s.", key);
	double samples = count_or(members, "samples", 0);
	struct code_costs *costs = &row->code[kind];

	costs->known = entries && row->runs && !isnan(row->mean);
	costs->sample_cost = costs->known && samples ? row->mean / samples : 0;
	for (size_t i = 0; costs->known && i < json_object_array_length(entries); i++) {
		struct members entry = { json_object_array_get_idx(entries, i), path,
					 members->wrong };
		struct code_cost *cost;
		const char *type;

		if (!json_object_is_type(entry.object, json_type_object) ||
		    i == SAVED_MAX_CODE_COSTS) {
			complain(members, key, "a list of up to 4,096 entries");
			return;
		}
		type = text_of(&entry, "type");
		cost = code_costs_get(costs, names_intern(names, required_text(&entry, "name")),
				      type ? names_intern(names, type) : NULL);
		cost->cost += number_or(&entry, "value", 0) / row->runs;
		cost->count += kind == CODE_MAPS ? number_of(&entry, "calls")
						 : number_of(&entry, "run_cnt") / row->runs;
	}
}

static void read_runs_interval(const struct members *members, struct saved_row *row)
{
	struct json_object *ends =
		member_of_type(members, "run_cnt_ci95", json_type_array, "[low, high]");

	for (size_t i = 0; ends && i < 2; i++) {
		double end = as_number(members, "run_cnt_ci95", json_object_array_get_idx(ends, i));

		row->runs_half = fmax(row->runs_half, fabs(end - row->runs));
	}
}

static void read_own(const struct members *members, struct saved_row *row)
{
	struct members cost = members_of(members, "per_run", "per_run.");
	struct members overhead = members_of(members, "overhead", "overhead.");
	struct json_object *raw =
		member_of_type(members, "raw", json_type_boolean, "true or false");
	struct saved_return whole;

	if (!cost.object && !has_key(members, "error") && strcmp(row->metric, "runs") != 0)
		complain(members, "per_run", "there");
	row->method = xstrdup(text_of(members, "method") ?: "");
	row->error = xstrdup(text_of(members, "error"));
	row->in_ns = !strcmp(text_of(members, "unit") ?: "", "ns");
	row->raw = json_object_get_boolean(raw);
	row->measured = count_or(members, "measured_cnt", row->runs);
	row->overhead = magnitude_of(&overhead, "per_run");
	row->overhead_spread = magnitude_of(&overhead, "spread");
	row->near_overhead = has_note(members, "near_overhead");
	row->gap = find_gap(members);
	whole = read_cost(&cost);
	row->mean = whole.mean;
	row->min = whole.min;
	row->p50 = whole.p50;
	row->p90 = whole.p90;
	row->p99 = whole.p99;
	row->p999 = whole.p999;
	row->max = whole.max;
	row->ci95_half = row->exact ? 0 : NAN;
	read_interval(members, row);
	read_runs_interval(members, row);
	read_returns(members, row);
}

/* Its `value` covers only the time in which the counter was on the PMU. */
static void read_bpftool(const struct members *members, struct saved_row *row)
{
	double enabled = count_or(members, "enabled", 1);
	double running = count_or(members, "running", enabled);
	double value = number_of(members, "value");

	row->method = xstrdup("bpftool");
	row->raw = true;
	row->measured = row->runs;
	if (row->runs && running)
		row->mean =
			number_or(members, "value_scaled", value * enabled / running) / row->runs;
	else if (row->runs)
		row->error = xstrdup("the counter never ran");
}

/* bpftool and bpfprof 0.1 saved a dead counter as 0, which no program with its probes can cost. */
static void check_counted(const struct members *members, struct saved_row *row, const char *total)
{
	row->dead = has_note(members, "dead_counter");
	if (row->error || !row->measured || row->target->kind->code == CODE_USER ||
	    !strcmp(row->method, "sample") || strstr(row->metric, ":u") ||
	    !metric_always_counts(row->metric) || number_of(members, total) != 0)
		return;
	row->dead = true;
	row->error = xstrdup(COUNTER_DEAD);
	row->mean = NAN;
}

/* Null if the object may be a row. */
static char *describe_foreign(const struct members *members)
{
	const char *error = json_object_get_string(member(members, "error"));
	double schema = json_object_get_double(member(members, "schema"));

	if (schema > SCHEMA_VERSION)
		return xasprintf(
			"this is format %g, and this bpfprof reads format %d; use a newer one",
			schema, SCHEMA_VERSION);
	if (error && !has_key(members, "metric"))
		return xasprintf("this is the error of a run that failed (%.200s); measure again",
				 error);
	if (has_key(members, "verdict") && !has_key(members, "run_cnt"))
		return xstrdup(
			"this is a comparison already; give a result of 'profile', or of 'bench' with one file");
	if (!has_key(members, "metric") || !(has_key(members, "run_cnt") || error) ||
	    !(has_key(members, "target") || has_key(members, "value")))
		return xstrdup(
			"this is not a result row, with a metric, its value and run_cnt; give the JSON of 'profile' or 'bench'");
	return NULL;
}

char *reader_add_row(struct saved *saved, struct json_object *object, size_t array)
{
	char *wrong = NULL;
	struct members members = { object, "", &wrong };
	bool nameless = !has_key(&members, "target") && !has_key(&members, "schema");
	const char *metric;
	struct saved_row *row;

	wrong = describe_foreign(&members);
	if (!wrong && saved->rows.count && nameless != saved->nameless)
		wrong = xstrdup("bpftool's rows and bpfprof's are mixed; keep them in two files");
	metric = required_text(&members, "metric");
	/* A benchmark runs as often as it needs to, so its count says nothing. */
	if (wrong ||
	    (!strcmp(metric, "runs") && !strcmp(text_of(&members, "method") ?: "", "test_run")))
		return wrong;
	if (!saved->rows.count)
		read_machine(&members, &saved->machine);
	saved->nameless = nameless;
	row = vec_push(&saved->rows);
	*row = (struct saved_row){
		.metric = xstrdup(metric),
		.period = xasprintf("%zu %s", array, text_of(&members, "timestamp") ?: ""),
		.exact = metric_is_exact(metric),
		.has_runs = member(&members, "run_cnt") != NULL,
		.runs = count_or(&members, "run_cnt", 0),
		.steady = metric_is_steady(metric, saved->machine.cpu),
		.mean = NAN,
		.max = NAN,
		.ci95_half = NAN,
	};
	if (nameless) {
		row->target = targets_add(&saved->targets, &prog_kind, "(unnamed)");
		read_bpftool(&members, row);
	} else {
		row->target = read_target(&members, &saved->targets);
		read_own(&members, row);
		for (enum code_kind kind = 0; kind < CODE_KINDS; kind++)
			read_code(&members, kind, &saved->names, row);
	}
	check_counted(&members, row, nameless ? "value" : "value_raw");
	return wrong;
}

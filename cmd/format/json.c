// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/json.h"

#include <errno.h>
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "format/csv.h"

struct json_object *jv_object(void)
{
	return xcheck(json_object_new_object());
}

struct json_object *jv_array(void)
{
	return xcheck(json_object_new_array_ext(4));
}

struct json_object *jv_text(const char *text)
{
	AUTO_FREE char *valid = text ? text_utf8(text) : NULL;

	return valid ? xcheck(json_object_new_string(valid)) : NULL;
}

struct json_object *jv_u64(__u64 value)
{
	return xcheck(json_object_new_uint64(value));
}

struct json_object *jv_s64(__s64 value)
{
	return xcheck(json_object_new_int64(value));
}

struct json_object *jv_bool(bool value)
{
	return xcheck(json_object_new_boolean(value));
}

struct json_object *jv_real(double value)
{
	char text[32];

	if (!isfinite(value))
		return NULL;
	snprintf(text, sizeof(text), "%.12g", value + 0.0);
	return xcheck(json_object_new_double_s(value, text));
}

struct json_object *jv_set(struct json_object *object, const char *key, struct json_object *value)
{
	if (json_object_object_add_ex(object, key, value, JSON_C_OBJECT_KEY_IS_CONSTANT))
		mem_exhausted();
	return value;
}

struct json_object *jv_append(struct json_object *array, struct json_object *value)
{
	if (json_object_array_add(array, value))
		mem_exhausted();
	return value;
}

static void set_if_known(struct json_object *object, const char *key, const char *text)
{
	if (text && *text)
		jv_set(object, key, jv_text(text));
}

struct json_object *jv_target(const struct target *target)
{
	struct json_object *object = jv_object();

	jv_set(object, "kind", jv_text(target_kind_name(target->kind)));
	jv_set(object, "name", jv_text(target->name));
	if (target->id)
		jv_set(object, "id", jv_u64(target->id));
	set_if_known(object, "tag", target->tag);
	set_if_known(object, "type", target->type);
	set_if_known(object, "prog", target->prog);
	set_if_known(object, "symbol", target->symbol);
	set_if_known(object, "binary", target->binary);
	if (target->kind == TARGET_FUNC) {
		jv_set(object, "offset", jv_u64(target->offset));
		jv_set(object, "build_id", jv_text(target->build_id));
	}
	set_if_known(object, "source", target->source);
	return object;
}

struct json_object *jv_timestamp(__u64 timestamp_ns)
{
	time_t seconds = (time_t)(timestamp_ns / NS_PER_S);
	struct tm utc;
	char text[64];
	size_t length = strftime(text, sizeof(text), "%FT%T", gmtime_r(&seconds, &utc));

	snprintf(text + length, sizeof(text) - length, ".%03lluZ",
		 timestamp_ns % NS_PER_S / NS_PER_MS);
	return jv_text(text);
}

struct json_object *jv_machine(const struct machine *machine)
{
	struct json_object *object = jv_object();

	jv_set(object, "name", jv_text(machine->name));
	jv_set(object, "kernel", jv_text(machine->kernel));
	jv_set(object, "arch", jv_text(machine->arch));
	jv_set(object, "cpu", jv_text(machine->cpu));
	return object;
}

struct json_object *jv_notes(const struct notes *notes)
{
	struct json_object *array = jv_array();

	vec_for(note, notes) {
		struct json_object *object = jv_append(array, jv_object());

		jv_set(object, "code", jv_text(note_code(note->id)));
		jv_set(object, "text", jv_text(note->text));
	}
	return array;
}

const char *jv_serialize(struct json_object *value, bool pretty)
{
	int flags =
		pretty ? JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED : JSON_C_TO_STRING_PLAIN;
	const char *text;

	/* json-c does not check every append, and would return text with a hole in it. */
	errno = 0;
	text = json_object_to_json_string_ext(value, flags | JSON_C_TO_STRING_NOSLASHESCAPE);
	if (!text || errno == ENOMEM)
		mem_exhausted();
	return text;
}

void jv_print(FILE *out, struct json_object *value, bool pretty)
{
	fprintf(out, "%s\n", jv_serialize(value, pretty));
}

void jv_print_list(const struct args *args, struct output *output, struct json_object *array)
{
	if (args->format == FORMAT_CSV)
		csv_put_array(output->file, array);
	else
		jv_print(output->file, array, args->pretty);
}

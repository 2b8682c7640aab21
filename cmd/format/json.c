// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "format/json.h"

#include <errno.h>
#include <math.h>

#include "base/text.h"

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
	struct json_object *value = valid ? xcheck(json_object_new_string(valid)) : NULL;

	/* json-c escapes only the controls below U+0020, and terminals obey others too. */
	if (valid && text_has_control(valid))
		json_object_set_serializer(value, json_object_userdata_to_json_string,
					   text_quote(valid, QUOTE_JSON),
					   json_object_free_userdata);
	return value;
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

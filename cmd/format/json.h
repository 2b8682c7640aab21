/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* JSON values that are always valid, whatever the names and numbers. None of these fails. */
#pragma once

#include <json-c/json.h>
#include <linux/types.h>
#include <stdbool.h>

#include "base/mem.h"

#define SCHEMA_VERSION 1

DEFINE_CLEANUP(struct json_object *, json_object_put)
#define AUTO_JSON AUTO(json_object_putp)

struct json_object *jv_object(void);
struct json_object *jv_array(void);
/* NULL, which is JSON's null, for NULL. */
struct json_object *jv_text(const char *text);
struct json_object *jv_u64(__u64 value);
struct json_object *jv_s64(__s64 value);
struct json_object *jv_bool(bool value);
/* Null unless finite. */
struct json_object *jv_real(double value);

/* These take over `value`, and return it. `key` is a literal. */
struct json_object *jv_set(struct json_object *object, const char *key, struct json_object *value);
struct json_object *jv_append(struct json_object *array, struct json_object *value);

/* One line, unless `pretty`. The text lives as long as the value. */
const char *jv_serialize(struct json_object *value, bool pretty);
void jv_print(FILE *out, struct json_object *value, bool pretty);

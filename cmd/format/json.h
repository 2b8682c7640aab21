/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* JSON values that are always valid, whatever the names and numbers. None of these fails. */
#pragma once

#include <json-c/json.h>

#include "cli/args.h"
#include "host/machine.h"
#include "host/output.h"
#include "target/target.h"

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
struct json_object *jv_target(const struct target *target);
struct json_object *jv_machine(const struct machine *machine);
/* From CLOCK_REALTIME. */
struct json_object *jv_timestamp(__u64 timestamp_ns);
struct json_object *jv_notes(const struct notes *notes);

/* These take over `value`, and return it. `key` is a literal. */
struct json_object *jv_set(struct json_object *object, const char *key, struct json_object *value);
struct json_object *jv_append(struct json_object *array, struct json_object *value);

/* One line, unless `pretty`. The text lives as long as the value. */
const char *jv_serialize(struct json_object *value, bool pretty);
void jv_print(FILE *out, struct json_object *value, bool pretty);
/* Prints an array of objects as JSON or as CSV, as args->format says. */
void jv_print_list(const struct args *args, struct output *output, struct json_object *array);

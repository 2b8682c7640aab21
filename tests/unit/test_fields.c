// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The tables of fields, against the schema and against each other. */
#include "commands.h"
#include "diff/print.h"
#include "format/annotation.h"
#include "format/records.h"
#include "format/report_rows.h"
#include "top/plain.h"
#include "unit.h"

#define SCHEMA "Documentation/bpfprof.schema.json"

/* A key of a schema, or of the one that it refers to. */
static struct json_object *get(struct json_object *root, struct json_object *schema,
			       const char *key, const char *inner_key)
{
	struct json_object *value = json_object_object_get(schema, key);
	const char *ref = json_object_get_string(json_object_object_get(schema, "$ref"));

	if (inner_key)
		value = json_object_object_get(value, inner_key);
	if (value || !ref)
		return value;
	assert_int_equal(json_pointer_get(root, ref + 1, &schema), 0);
	return get(root, schema, key, inner_key);
}

static bool mentions(struct json_object *value, const char *word)
{
	AUTO_FREE char *quoted = xasprintf("\"%s\"", word);

	return strstr(jv_serialize(value, false), quoted);
}

static const char *type_name(const struct field *field)
{
	static const char *const names[] = {
		[FIELD_OTHER] = "object",
		[FIELD_BOOL] = "boolean",
		[FIELD_S32... FIELD_U64] = "integer",
		[FIELD_REAL] = "number",
		[FIELD_TEXT... FIELD_CHARS] = "string",
		[FIELD_NOTES] = "array",
	};

	return field->to_json ? NULL : names[field->type];
}

static void check_fields(struct json_object *root, struct json_object *schema,
			 const struct field *field)
{
	for (; field->name || field->members; field++) {
		struct json_object *property;
		struct json_object *type;

		if (!field->name) {
			check_fields(root, schema, field->members);
			continue;
		}
		property = get(root, schema, "properties", field->name)
				   ?: get(root, schema, "additionalProperties", NULL);
		if (!property)
			fail_msg("the schema lacks '%s'", field->name);
		type = get(root, property, "type", NULL);
		if (type && type_name(field) && !mentions(type, type_name(field)))
			fail_msg("'%s' is %s in its table", field->name, type_name(field));
		if ((field->known || field->zero_is_null) && !field->optional &&
		    !mentions(type, "null"))
			fail_msg("'%s' can be null", field->name);
		if ((field->optional || field->shown) &&
		    mentions(get(root, schema, "required", NULL), field->name))
			fail_msg("'%s' can be left out", field->name);
		if (field->members)
			check_fields(root, property, field->members);
	}
}

static bool declares(const struct field *field, const char *name)
{
	for (; field && (field->name || field->members); field++) {
		if (field->name ? !strcmp(field->name, name) : declares(field->members, name))
			return true;
	}
	return false;
}

TEST(the_schema_has_the_fields_of_the_tables_and_no_others)
{
	static const struct field run_metrics[] = { { .name = "metrics" }, {} };
	const struct {
		const char *name;
		const struct field *tables[3];
	} definitions[] = {
		{ "row", { report_rows.fields, top_rows.fields } },
		{ "target", { target_fields, attach_info_fields } },
		{ "comparison", { comparison_rows.fields } },
		{ "record", { record_fields, run_metrics, record_call_fields } },
		{ "line", { annotation_rows.fields } },
		{ "listed",
		  { prog_list_rows.fields, uprobe_list_rows.fields, kernel_list_rows.fields } },
		{ "metric", { metric_list_rows.fields } },
		{ "feature", { feature_rows.fields } },
		{ "check", { selftest_rows.fields } },
	};
	AUTO_JSON struct json_object *root = json_object_from_file(SCHEMA);

	assert_non_null(root);
	for (size_t i = 0; i < ARRAY_SIZE(definitions); i++) {
		struct json_object *schema = get(root, root, "$defs", definitions[i].name);
		const struct field *const *tables = definitions[i].tables;

		for (size_t j = 0; j < 3 && tables[j]; j++)
			check_fields(root, schema, tables[j]);
		json_object_object_foreach(get(root, schema, "properties", NULL), name, property) {
			if (property && !declares(tables[0], name) && !declares(tables[1], name) &&
			    !declares(tables[2], name))
				fail_msg("no table has '%s' of '%s'", name, definitions[i].name);
		}
	}
}

TEST(top_chooses_among_the_columns_that_it_has)
{
	AUTO(columns_clear) struct columns columns = {};
	size_t declared;

	columns_add_fields(&columns, top_rows.fields);
	declared = columns.count;
	columns_add_names(&columns, top_rows.columns);
	assert_int_equal(columns.count, declared);
}

struct example {
	int small;
	__s64 lowest;
	__u64 highest;
	__u32 zero;
	char empty[4];
	bool no;
	const struct example *next;
};

static const struct field inner_fields[] = { { "small", AT(example, small) }, {} };

static const struct field example_fields[] = {
	{ "lowest", AT(example, lowest) },
	{ "highest", AT(example, highest) },
	{ "unknown", AT(example, highest), KNOWN_IF(example, no) },
	{ "zero", AT(example, zero) },
	{ "null", AT(example, zero), .zero_is_null = true },
	{ "absent", AT(example, empty), IF_SET },
	{ "next", VIA(example, next, inner_fields) },
	{ .members = inner_fields },
	{},
};

TEST(a_table_gives_an_object_and_its_columns)
{
	struct example row = { -1, INT64_MIN, UINT64_MAX, .next = NULL };
	AUTO_JSON struct json_object *object = fields_to_json(example_fields, &row);
	AUTO(columns_clear) struct columns columns = {};

	assert_string_equal(
		jv_serialize(object, false),
		"{\"lowest\":-9223372036854775808,\"highest\":18446744073709551615,"
		"\"unknown\":null,\"zero\":0,\"null\":null,\"next\":null,\"small\":-1}");
	columns_add_fields(&columns, example_fields);
	assert_int_equal(columns.count, 8);
	assert_string_equal(columns.items[6], "next.small");
	assert_string_equal(columns.items[0], "lowest");
	assert_null(column_value(object, "next.small"));
}

RUN_TESTS(cmocka_unit_test(the_schema_has_the_fields_of_the_tables_and_no_others),
	  cmocka_unit_test(top_chooses_among_the_columns_that_it_has),
	  cmocka_unit_test(a_table_gives_an_object_and_its_columns))

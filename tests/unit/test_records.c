// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The formats of `trace`, at the ends of every range. */
#include "format/json.h"
#include "format/records.h"
#include "target/prog/prog.h"
#include "unit.h"

static struct target target = { .kind = &prog_kind, .name = "=a\"b", .id = 7, .type = "xdp" };

static const struct record records[] = {
	{ .target = &target,
	  .start_ns = 1000000001,
	  .end_ns = 1000000902,
	  .ret = 1,
	  .has_ret = true,
	  .has_thread = true,
	  .has_cpu = true,
	  .cpu = 2,
	  .pid = 10,
	  .tid = 11,
	  .comm = "x,\n",
	  .valid = 3,
	  .values = { 50, 0 } },
	{ .target = &target,
	  .start_ns = 2000000000,
	  .end_ns = 2000000007,
	  .gap_ns = 999999999,
	  .ret = INT64_MIN,
	  .has_ret = true,
	  .comm = "0123456789abcdef",
	  .valid = 2,
	  .values = { 1, UINT64_MAX } },
};

static char *render(enum format_id format, size_t count)
{
	struct metric_set metrics = {};
	struct record_writer *writer;
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	metric_set_ensure(&metrics, "time");
	metric_set_ensure(&metrics, "cycles");
	metric_set_ensure(&metrics, "branches");
	writer = record_writer_new(out, &(struct args){ .format = format }, &metrics, 3);
	for (size_t i = 0; i < count; i++)
		record_writer_put(writer, &records[i]);
	record_writer_end(writer, &(struct record_totals){ .written = count, .dropped = 5 });
	record_writer_free(writer);
	fclose(out);
	return text;
}

TEST(text)
{
	AUTO_FREE char *text = render(FORMAT_TEXT, 2);

	assert_string_equal(
		text,
		"          x,\\x0a      10/11      [002]      1.000000902: =a\"b: cycles=0 time=50ns ret=XDP_DROP gap=-\n"
		"0123456789abcdef       -/-       [  -]      2.000000007: =a\"b: cycles=18446744073709551615 time=- ret=-9223372036854775808 gap=1.00s\n");
}

TEST(json)
{
	AUTO_FREE char *text = render(FORMAT_JSON, 2);

	assert_string_equal(
		text,
		"{\"timestamp_ns\":1000000902,\"start_ns\":1000000001,\"cpu\":2,\"pid\":10,\"tid\":11,\"comm\":\"x,\\n\","
		"\"target\":{\"kind\":\"prog\",\"name\":\"=a\\\"b\",\"id\":7,\"type\":\"xdp\"},"
		"\"ret\":1,\"gap_ns\":null,\"metrics\":{\"cycles\":0,\"time\":50}}\n"
		"{\"timestamp_ns\":2000000007,\"start_ns\":2000000000,\"cpu\":null,\"pid\":null,\"tid\":null,\"comm\":\"0123456789abcdef\","
		"\"target\":{\"kind\":\"prog\",\"name\":\"=a\\\"b\",\"id\":7,\"type\":\"xdp\"},"
		"\"ret\":-9223372036854775808,\"gap_ns\":999999999,\"metrics\":{\"cycles\":18446744073709551615,\"time\":null}}\n");
}

TEST(csv)
{
	AUTO_FREE char *text = render(FORMAT_CSV, 1);

	assert_string_equal(
		text,
		"timestamp_ns,start_ns,cpu,pid,tid,comm,target.kind,target.name,target.id,target.tag,target.type,"
		"target.prog,target.symbol,target.binary,target.offset,target.build_id,target.source,ret,gap_ns,"
		"metrics.cycles,metrics.time\n"
		"1000000902,1000000001,2,10,11,\"x,\\x0a\",prog,\"'=a\"\"b\",7,,xdp,,,,,,,1,,0,50\n");
}

TEST(perfetto_is_json_with_any_number_of_records)
{
	for (size_t count = 0; count <= ARRAY_SIZE(records); count++) {
		AUTO_FREE char *text = render(FORMAT_PERFETTO, count);
		AUTO_JSON struct json_object *trace = json_tokener_parse(text);

		assert_int_equal(
			json_object_array_length(json_object_object_get(trace, "traceEvents")),
			2 * count);
		assert_null(strstr(text, ",\n]"));
		assert_non_null(strstr(text, "\"dropped\":5"));
		assert_int_equal(!!strstr(text, "\"ts\":1000000.001,\"dur\":0.050,\"pid\":10"),
				 count > 0);
		assert_int_equal(!!strstr(text, "\"ts\":2000000.000,\"dur\":0.007,\"pid\":0"),
				 count > 1);
	}
}

RUN_TESTS(cmocka_unit_test(text), cmocka_unit_test(json), cmocka_unit_test(csv),
	  cmocka_unit_test(perfetto_is_json_with_any_number_of_records))

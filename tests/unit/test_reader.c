// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "diff/reader.h"

#include "unit.h"

static const char result[] =
	"[{\"schema\":1,\"target\":{\"kind\":\"func\",\"name\":\"a]\\\"}\\u00e9\"},\"metric\":\"time\","
	"\"run_cnt\":18446744073709551615,\"per_run\":{\"mean\":1.25e2},\"ci95\":[120,130]},\n"
	" {\"schema\":1,\"target\":{\"kind\":\"prog\",\"name\":\"b\"},\"metric\":\"runs\",\"run_cnt\":1}]";

static int read_text(const char *text, size_t size, struct saved *saved)
{
	AUTO(fclosep) FILE *file = xcheck(fmemopen((void *)text, size, "r"));

	log_set_level(LOG_SILENT);
	return reader_read(file, "saved", saved);
}

TEST(a_file_that_is_cut_anywhere_is_refused)
{
	for (size_t size = 1; size < strlen(result); size++) {
		AUTO(saved_clear) struct saved saved = {};

		assert_true(read_text(result, size, &saved) < 0);
		assert_non_null(strstr(log_last_error(), "cut short"));
	}
}

TEST(a_row_may_lie_across_two_reads)
{
	enum {
		READ_SIZE = 1 << 16
	};

	for (size_t blanks = READ_SIZE - strlen(result); blanks <= READ_SIZE; blanks++) {
		AUTO_FREE char *text = xasprintf("%*s%s", (int)blanks, "", result);
		AUTO(saved_clear) struct saved saved = {};

		assert_int_equal(read_text(text, strlen(text), &saved), 0);
		assert_int_equal(saved.rows.count, 2);
		assert_string_equal(saved.rows.items->target->name, "a]\"}\xc3\xa9");
		assert_true(saved.rows.items->mean == 125 && saved.rows.items->ci95_half == 5);
		assert_true(saved.rows.items->runs == 0x1p64);
	}
}

RUN_TESTS(cmocka_unit_test(a_file_that_is_cut_anywhere_is_refused),
	  cmocka_unit_test(a_row_may_lie_across_two_reads))

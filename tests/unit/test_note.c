// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/note.h"

#include "format/text/notes.h"
#include "unit.h"

#define MANUAL "Documentation/bpfprof-results.rst"

TEST(the_manual_lists_the_notes_of_the_table)
{
	static const char *const notes[][2] = {
#define NOTE(id, code, traits, meaning) { code, meaning },
#include "base/note_table.h"
	};
	AUTO(fclosep) FILE *manual = xcheck(fopen(MANUAL, "re"));
	char line[256];

	while (fgets(line, sizeof(line), manual) && !strstr(line, "= ="))
		;
	for (size_t i = 0; i < ARRAY_SIZE(notes); i++) {
		AUTO_FREE char *expected = xasprintf("%-19s %s\n", notes[i][0], notes[i][1]);

		assert_non_null(fgets(line, sizeof(line), manual));
		assert_string_equal(line, expected);
	}
	assert_non_null(fgets(line, sizeof(line), manual));
	assert_non_null(strstr(line, "= ="));
}

TEST(a_note_is_printed_once_and_names_its_subjects)
{
	static const char *const names[] = { "a\n", "b", "c", "d", "e" };
	struct note_list list = { .names_shown = 2 };
	char text[256] = "";
	FILE *out = fmemopen(text, sizeof(text), "w");

	for (size_t i = 0; i < 2 * ARRAY_SIZE(names); i++) {
		const char *const *name = &names[i / 2];

		note_list_add(&list, name, *name, NULL, NULL, "all");
		note_list_add(&list, name, *name, NULL, NULL, i / 2 < 4 ? "most" : "one");
		note_list_add(&list, name, *name, "code", NULL, "%zu runs", i / 4);
	}
	note_list_print(&list, ARRAY_SIZE(names), out);
	fclose(out);
	assert_string_equal(
		text,
		"note: all\n"
		"note: a\\x0a, b and 2 more: most\n"
		"note: a\\x0a, b: 0 runs; -j has other notes of this kind, on c, d and 1 more (code)\n"
		"note: e: one\n");
}

RUN_TESTS(cmocka_unit_test(the_manual_lists_the_notes_of_the_table),
	  cmocka_unit_test(a_note_is_printed_once_and_names_its_subjects))

// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/note.h"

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

RUN_TESTS(cmocka_unit_test(the_manual_lists_the_notes_of_the_table))

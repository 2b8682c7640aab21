// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "base/text.h"

#include <locale.h>

#include "base/vec.h"
#include "random.h"
#include "unit.h"

static void check(char *(*convert)(const char *), const char *text, const char *expected)
{
	AUTO_FREE char *result = convert(text);

	assert_string_equal(result, expected);
}

TEST(bad_utf8_is_replaced)
{
	check(text_utf8, "caf\xc3\xa9 \xf0\x9f\x90\x9d", "caf\xc3\xa9 \xf0\x9f\x90\x9d");
	check(text_utf8, "a\xffz", "a\xef\xbf\xbdz");
	check(text_utf8, "\xc0\xaf", "\xef\xbf\xbd\xef\xbf\xbd");
	check(text_utf8, "\xed\xa0\x80", "\xef\xbf\xbd\xef\xbf\xbd\xef\xbf\xbd");
	check(text_utf8, "\xe2\x82", "\xef\xbf\xbd\xef\xbf\xbd");
}

TEST(nothing_steers_the_terminal)
{
	check(text_printable, "a\033[2J\n", "a\\x1b[2J\\x0a");
	check(text_printable, "\xc2\x9b", "\\xc2\\x9b");
	check(text_printable, "ns::f<int>(\xc3\xa9)", "ns::f<int>(\xc3\xa9)");
}

TEST(any_bytes_become_text_that_libc_accepts)
{
	__u64 seed = 1;

	assert_non_null(setlocale(LC_CTYPE, "C.UTF-8"));
	for (int round = 0; round < 20000; round++) {
		AUTO_FREE char *printable = NULL;
		AUTO_FREE char *valid = NULL;
		char bytes[9] = "";

		for (size_t i = 0; i < sizeof(bytes) - 1; i++)
			bytes[i] = (char)(random_next(&seed) >> 40);
		valid = text_utf8(bytes);
		printable = text_printable(bytes);
		assert_int_not_equal(mbstowcs(NULL, valid, 0), (size_t)-1);
		assert_int_not_equal(mbstowcs(NULL, printable, 0), (size_t)-1);
		for (const char *c = printable; *c; c++)
			assert_true((unsigned char)*c >= ' ');
	}
	assert_int_equal(text_width("a\xe6\xbc\xa2"), 3);
}

static const char *nearest(const char *word)
{
	static const char *const known[] = { "cycles", "duration", "id", "instructions" };
	struct text_hint hint = { .word = word };

	for (size_t i = 0; i < ARRAY_SIZE(known); i++)
		text_hint_offer(&hint, known[i]);
	return hint.best ?: "nothing";
}

TEST(hints_are_near_or_absent)
{
	assert_string_equal(nearest("cylces"), "cycles");
	assert_string_equal(nearest("dur"), "duration");
	assert_string_equal(nearest("instrucions"), "instructions");
	assert_string_equal(nearest("banana"), "nothing");
	assert_string_equal(nearest("x"), "nothing");
}

RUN_TESTS(cmocka_unit_test(bad_utf8_is_replaced), cmocka_unit_test(nothing_steers_the_terminal),
	  cmocka_unit_test(any_bytes_become_text_that_libc_accepts),
	  cmocka_unit_test(hints_are_near_or_absent))
